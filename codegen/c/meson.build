compiler_sources += files(
  'data.c',
  'dialect.c',
  'expression.c',
  'function.c',
  'helpers.c',
  'names.c',
  'run.c',
  'selftest.c',
  'source.c',
)
