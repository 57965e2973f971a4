compiler_sources += files(
  'comparison.c',
  'ensemble.c',
  'ensemble_attributes.c',
  'features.c',
  'linear.c',
  'scores.c',
  'svm.c',
  'trees.c',
)
