compiler_sources += files(
  'address.c',
  'build.c',
  'estimate.c',
  'expr.c',
  'finish.c',
  'gpu.c',
  'index.c',
  'partial.c',
  'print.c',
  'program.c',
  'program_print.c',
  'verify.c',
)
