compiler_sources += files(
  'comparison.c',
  'encoders.c',
  'ensemble.c',
  'ensemble_attributes.c',
  'features.c',
  'linear.c',
  'lookup.c',
  'maps.c',
  'scores.c',
  'svm.c',
  'trees.c',
)
