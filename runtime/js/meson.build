embedded_files += files('api.d.ts', 'demo/demo.html')
scripts = {
  # A loader has the first of these, and those of the next two that its model needs.
  'runtime.js': [
    'platform.js', 'workers.js', 'relaxed.js', 'files.js', 'tensors.js', 'memory.js',
    'helper.js', 'pool.js', 'turns.js', 'streams.js', 'values.js', 'engine.js', 'remote.js', 'model.js',
  ],
  'pictures.js': ['pictures.js'],
  'helper_text.js': ['helper.js'],
  'webgpu.js': [
    'webgpu/device.js', 'webgpu/buffers.js', 'webgpu/batch.js', 'webgpu/executor.js',
    'webgpu/engine.js',
  ],
  'demo.js': ['tensors.js', 'demo/guess.js', 'demo/sources.js', 'demo/views.js', 'demo/page.js'],
  # For --on wasm and --on webgpu.
  'node_runner.js': ['runner/job.js', 'runner/poison.js', 'runner/node.js'],
  'browser_runner.js': ['runner/browser.js'],
  'runner_page.js': [
    'webgpu/device.js', 'runner/job.js', 'runner/poison.js', 'runner/timestamps.js',
    'runner/page.js',
  ],
}
foreach script, modules : scripts
  embedded_files += custom_target(
    input: modules,
    output: script,
    command: [find_program('python3'), files('join.py'), '@OUTPUT@', '@INPUT@'],
  )
endforeach
