compiler_sources += files(
  'axes.c',
  'boxes.c',
  'choose.c',
  'elements.c',
  'map.c',
  'reduction.c',
  'rows.c',
  'scatter.c',
  'visible.c',
)
