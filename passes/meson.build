compiler_sources += files(
  'activations.c',
  'attention.c',
  'channels_last.c',
  'expand_pads.c',
  'fold_pads.c',
  'fold_scales.c',
  'hoist.c',
  'indices.c',
  'normalize.c',
  'passes.c',
  'rewrite.c',
  'simplify.c',
)
