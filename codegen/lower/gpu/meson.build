compiler_sources += files(
  'forest.c',
  'gemm.c',
  'gpu.c',
  'window.c',
)
