compiler_sources += files('dim.c', 'dim_bounds.c', 'polynomial.c', 'shape.c')
compiler_sources += files('type.c', 'scalar.c', 'evaluate.c', 'bindings.c')
compiler_sources += files('array.c', 'array_arithmetic.c', 'array_move.c', 'array_product.c')
