compiler_sources += files(
  'arithmetic.c',
  'data.c',
  'dialect.c',
  'expression.c',
  'function.c',
  'helpers.c',
  'interpreter.c',
  'names.c',
  'ports.c',
  'run.c',
  'selftest.c',
  'source.c',
)
