compiler_sources += files(
  'data.c',
  'dialect.c',
  'expression.c',
  'function.c',
  'helpers.c',
  'run.c',
  'selftest.c',
  'source.c',
)
