compiler_sources += files(
  'allowed.c',
  'complaint.c',
  'graph.c',
  'outline.c',
  'text.c',
)
