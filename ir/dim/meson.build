compiler_sources += files(
  'alias.c',
  'bounds.c',
  'broadcast.c',
  'dim.c',
  'polynomial.c',
  'shape.c',
  'text.c',
)
