compiler_dependencies += dependency('jansson')
compiler_sources += files(
  'arena.c',
  'diagnostic.c',
  'escape.c',
  'file.c',
  'folder.c',
  'json.c',
  'process.c',
  'string_table.c',
  'suggest.c',
  'table.c',
  'text.c',
)
