compiler_sources += files(
  'choose.c',
  'elements.c',
  'merge.c',
  'reduction.c',
  'rows.c',
  'scatter.c',
  'suppress.c',
  'visible.c',
)
