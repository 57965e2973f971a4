add_languages('cpp', native: false)
compiler_dependencies += [
  dependency('spirv', include_type: 'system'), # This one is glslang's.
  cc.find_library('glslang-default-resource-limits'),
  dependency('SPIRV-Tools', include_type: 'system'),
]
compiler_sources += files('plan.c', 'spirv.c', 'tools.cpp', 'unroll.c')
