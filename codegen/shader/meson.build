compiler_sources += files(
  'access.c',
  'dialect.c',
  'expression.c',
  'helpers.c',
  'kernel.c',
  'phrase.c',
)
