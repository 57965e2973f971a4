compiler_sources += files(
  'lower.c',
)

subdir('access')
subdir('cpu')
subdir('entry')
subdir('generic')
subdir('gpu')
subdir('plan')
subdir('products')
