compiler_sources += files(
  'cpus.c',
  'header.c',
  'header_check.c',
  'header_facts.c',
  'header_strings.c',
  'query.c',
  'weight_file.c',
)

subdir('math')
subdir('lower')
subdir('llvm')
subdir('c')
subdir('wasm')
subdir('shader')
subdir('spirv')
