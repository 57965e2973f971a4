compiler_sources += files(
  'blocks.c',
  'col2im.c',
  'constant.c',
  'index.c',
  'ngrams.c',
  'pack.c',
  'scatter.c',
  'select.c',
  'shape.c',
  'slice.c',
)
