compiler_sources += files('math.c', 'math_constants.c', 'math_exp.c', 'math_float.c')
compiler_sources += files('math_log.c', 'math_trig.c')
