embedded_files += files('api.d.ts', 'demo.html', 'runner.js')
# A loader has the first of these scripts, and those of the others that its model needs.
loader_scripts = {
  'runtime.js': [
    'platform.js', 'files.js', 'tensors.js', 'memory.js', 'pool.js', 'turns.js', 'engine.js',
    'remote.js', 'model.js',
  ],
  'pictures.js': ['pictures.js'],
}
foreach script, modules : loader_scripts
  embedded_files += custom_target(
    input: modules,
    output: script,
    command: [find_program('python3'), files('join.py'), '@OUTPUT@', '@INPUT@'],
  )
endforeach
