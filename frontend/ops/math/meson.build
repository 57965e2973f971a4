compiler_sources += files(
  'cast.c',
  'einsum.c',
  'fourier.c',
  'grouped.c',
  'math.c',
  'matrix.c',
  'product.c',
  'random.c',
  'reduce.c',
  'signal.c',
)
