compiler_sources += files(
  'cast.c',
  'einsum.c',
  'grouped.c',
  'math.c',
  'matrix.c',
  'product.c',
  'random.c',
  'reduce.c',
  'signal.c',
)
