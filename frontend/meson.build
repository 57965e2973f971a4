compiler_sources += files('window.c', 'ops_convolution.c', 'ops_pool.c', 'ops_recurrent.c')
compiler_sources += files('resample.c', 'ops_resize.c', 'ops_normalization.c', 'ops_softmax.c')
