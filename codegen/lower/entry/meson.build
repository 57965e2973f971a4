compiler_sources += files(
  'checks.c',
  'entry.c',
  'frame.c',
  'ports.c',
)
