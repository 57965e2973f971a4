embedded_files += files('api.d.ts', 'demo.html', 'runner.js')
embedded_files += custom_target(
  input: [
    'platform.js', 'files.js', 'tensors.js', 'pictures.js', 'memory.js', 'pool.js', 'turns.js',
    'engine.js', 'remote.js', 'model.js',
  ],
  output: 'runtime.js',
  command: [find_program('python3'), files('join.py'), '@OUTPUT@', '@INPUT@'],
)
