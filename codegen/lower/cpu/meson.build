compiler_sources += files(
  'chain_cost.c',
  'chain_find.c',
  'chain_kernel.c',
  'columns.c',
  'cpu.c',
  'forest.c',
  'forest_crown.c',
  'moves.c',
  'planes.c',
  'sliding.c',
  'sort.c',
  'survivors.c',
)
