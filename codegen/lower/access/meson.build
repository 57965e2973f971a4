compiler_sources += files(
  'constants.c',
  'forest.c',
  'gemm_shape.c',
  'halves.c',
  'kernel.c',
  'lanes.c',
  'lowering.c',
  'scratch.c',
  'tasks.c',
  'variants.c',
  'weights.c',
  'window.c',
)
