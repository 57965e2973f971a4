compiler_sources += files(
  'firmware.c',
  'formula.c',
  'pairs.c',
  'rescale.c',
  'shifts.c',
)
