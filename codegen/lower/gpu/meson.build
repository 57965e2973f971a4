compiler_sources += files(
  'forest.c',
  'gemm.c',
  'gpu.c',
  'merge.c',
  'suppress.c',
  'window.c',
)
