compiler_sources += files('dim.c', 'dim_bounds.c', 'polynomial.c', 'shape.c')
