# The runtime is compiled here for each architecture and embedded in the compiler, which puts a copy
# in each model. It is kept as assembly, since compiling it from bitcode each time would take LLVM
# longer than a small model does.
clang = find_program('clang-19', 'clang')
runtime_flags = [
  '-std=c11', '-ffreestanding', '-fPIC', '-fasynchronous-unwind-tables',
  '-fno-stack-protector', '-fno-ident', '-fno-addrsig', '-fno-verbose-asm',
  '-Wall', '-Wextra', '-Wconversion', '-Wno-missing-field-initializers',
  '-I' + meson.project_source_root(),
] + (get_option('werror') ? ['-Werror'] : [])
# Branches are protected as in the model's own code. Atomics must not become calls into libgcc.
architecture_flags = {
  'x86_64': ['-fcf-protection=full'],
  'aarch64': ['-mbranch-protection=standard', '-mno-outline-atomics'],
}

# Only Vulkan's headers are needed, which are the same for every architecture.
runtime_flags += ['-idirafter', dependency('vulkan').get_variable('includedir')]

# A model gets the sessions with one executor, compiled as one unit.
shared_sources = files('cpu.c', 'guard.c', 'memory.c', 'strings.c')
executor_sources = {
  '': files('cpu_count.c', 'host.c', 'pool.c'),
  '_vulkan': files(
    'vulkan/batch.c',
    'vulkan/buffer.c',
    'vulkan/cache.c',
    'vulkan/device.c',
    'vulkan/executor.c',
    'vulkan/pipelines.c',
    'vulkan/queue.c',
    'vulkan/regions.c',
  ),
}

embedded_files = files('lookup.h', 'onnxcc.h')
foreach suffix, sources : executor_sources
  inclusions = []
  foreach source : shared_sources + sources
    inclusions += ['-include', source]
  endforeach
  foreach architecture, flags : architecture_flags
    embedded_files += custom_target(
      input: 'session.c',
      output: architecture + suffix + '.s',
      depfile: architecture + suffix + '.d',
      command: [
        clang, f'--target=@architecture@-linux-gnu', runtime_flags, flags, inclusions,
        # The driver does a GPU's work, and each compile has to assemble this code.
        suffix == '' ? '-O2' : '-Oz',
        '-MD', '-MF', '@DEPFILE@', '-S', '@INPUT@', '-o', '@OUTPUT@',
      ],
    )
  endforeach
endforeach
subdir('js')

compiler_sources += custom_target(
  input: embedded_files,
  output: 'embedded.c',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)

install_headers('onnxcc.h')
