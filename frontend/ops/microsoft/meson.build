compiler_sources += files(
  'blocks.c',
  'compose.c',
  'experts.c',
  'fused.c',
  'gelu.c',
  'integer_products.c',
  'qlinear.c',
  'variants.c',
)
