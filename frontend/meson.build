subdir('file')

compiler_sources += files(
  'attributes.c',
  'excerpt.c',
  'expansion.c',
  'external_data.c',
  'formulas.c',
  'image.c',
  'import.c',
  'inputs.c',
  'item.c',
  'iterate.c',
  'lower.c',
  'nest.c',
  'node.c',
  'operators.c',
  'order.c',
  'outputs.c',
  'scope.c',
  'tensors.c',
)

subdir('ops')
subdir('ports')
