compiler_sources += files(
  'datum.c',
  'declared.c',
  'defaults.c',
  'inputs.c',
  'metadata.c',
  'outputs.c',
  'steps.c',
)
