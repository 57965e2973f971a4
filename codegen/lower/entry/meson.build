compiler_sources += files(
  'checks.c',
  'dispatch.c',
  'entry.c',
  'frame.c',
  'ports.c',
)
