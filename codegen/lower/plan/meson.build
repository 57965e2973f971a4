compiler_sources += files(
  'group.c',
  'group_loop.c',
  'group_state.c',
  'lifetimes.c',
  'memory.c',
  'order.c',
  'planes.c',
  'probe.c',
  'reads.c',
  'thresholds.c',
)
