compiler_sources += files(
  'boundary.c',
  'boundary_json.c',
  'narrow_float.c',
  'pixels.c',
  'scalar.c',
  'target.c',
  'type.c',
)

subdir('dim')
subdir('evaluate')
subdir('graph')
subdir('kernel')
subdir('tensor')
