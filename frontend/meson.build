subdir('file')

compiler_sources += files(
  'attributes.c',
  'branches.c',
  'excerpt.c',
  'expansion.c',
  'external_data.c',
  'forks.c',
  'formulas.c',
  'image.c',
  'import.c',
  'inputs.c',
  'item.c',
  'iterate.c',
  'labels.c',
  'lower.c',
  'nest.c',
  'node.c',
  'operators.c',
  'order.c',
  'outputs.c',
  'ranks.c',
  'scope.c',
  'tensors.c',
)

subdir('ops')
subdir('ports')
