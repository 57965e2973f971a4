compiler_sources += files(
  'array.c',
  'array_arithmetic.c',
  'array_forest.c',
  'array_move.c',
  'array_order.c',
  'array_product.c',
  'bindings.c',
  'evaluate.c',
  'perturb.c',
  'pieces.c',
)
