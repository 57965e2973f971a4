compiler_sources += files('math.c', 'math_constants.c', 'math_exp.c', 'math_float.c')
compiler_sources += files('math_log.c', 'math_trig.c')
compiler_sources += files(
  'attention.c',
  'entry.c',
  'generic.c',
  'group.c',
  'kernel.c',
  'lanes.c',
  'lower.c',
  'memory.c',
  'order.c',
  'product.c',
  'reads.c',
  'reduction.c',
  'rows.c',
  'schedule.c',
  'sliding.c',
  'tile.c',
  'weights.c',
  'window.c',
  'winograd.c',
)
