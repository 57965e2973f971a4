# The runtime is compiled here for each architecture and embedded in the compiler, which puts a copy
# in each model. It is kept as assembly, since compiling it from bitcode each time would take LLVM
# longer than a small model does.
clang = find_program('clang-19', 'clang')
runtime_flags = [
  '-std=c11', '-ffreestanding', '-fPIC', '-fasynchronous-unwind-tables',
  '-nostdlibinc', '-fno-stack-protector', '-fno-ident', '-fno-addrsig', '-fno-verbose-asm',
  '-Wall', '-Wextra', '-Wconversion', '-Wno-missing-field-initializers',
  '-I' + meson.project_source_root(),
] + (get_option('werror') ? ['-Werror'] : [])
# Only Vulkan's headers are needed, which are the same for every architecture.
runtime_flags += ['-idirafter', dependency('vulkan').get_variable('includedir')]

# Branches are protected as in the model's own code. Atomics must not become calls into libgcc.
elf_x86_64 = ['-fcf-protection=full']
elf_aarch64 = ['-mbranch-protection=standard', '-mno-outline-atomics']
apple_aarch64 = ['-mcpu=generic', '-mno-outline-atomics']

# A model gets the sessions with one executor and one system, compiled as one unit.
shared_sources = files('cpu.c', 'guard.c', 'memory.c', 'strings.c', 'watch.c')
on_cpu = files('host.c', 'pool.c')
on_vulkan = files(
  'vulkan/batch.c',
  'vulkan/buffer.c',
  'vulkan/cache.c',
  'vulkan/device.c',
  'vulkan/executor.c',
  'vulkan/float_modes.c',
  'vulkan/pipelines.c',
  'vulkan/queue.c',
  'vulkan/regions.c',
)
linux = files('system/linux.c', 'system/posix.c')
linux_cpu = on_cpu + linux + files('system/cpu_count.c')
apple_cpu = on_cpu + files('system/apple.c', 'system/posix.c')

# Each has its triple, its flags and its sources. A driver does a GPU's work, and each compile has
# to assemble this code, so that is built for size.
runtimes = {
  'x86_64_linux': ['x86_64-linux-gnu', elf_x86_64, linux_cpu],
  'aarch64_linux': ['aarch64-linux-gnu', elf_aarch64, linux_cpu],
  'x86_64_vulkan': ['x86_64-linux-gnu', elf_x86_64 + ['-Oz'], on_vulkan + linux],
  'aarch64_vulkan': ['aarch64-linux-gnu', elf_aarch64 + ['-Oz'], on_vulkan + linux],
  'aarch64_android': ['aarch64-linux-android24', elf_aarch64, linux_cpu],
  'x86_64_macos': ['x86_64-apple-macos11', ['-march=x86-64'], apple_cpu],
  'aarch64_macos': ['aarch64-apple-macos11', apple_aarch64, apple_cpu],
  'aarch64_ios': ['aarch64-apple-ios14', apple_aarch64, apple_cpu],
  'x86_64_windows': ['x86_64-windows-gnu', [], on_cpu + files('system/windows.c')],
}

embedded_files = files('lookup.h', 'onnxcc.h')
foreach name, runtime : runtimes
  inclusions = []
  foreach source : shared_sources + runtime[2]
    inclusions += ['-include', source]
  endforeach
  embedded_files += custom_target(
    input: 'session.c',
    output: name + '.s',
    depfile: name + '.d',
    command: [
      clang, '--target=' + runtime[0], '-O2', runtime_flags, runtime[1], inclusions,
      '-MD', '-MF', '@DEPFILE@', '-S', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
endforeach
subdir('js')

compiler_sources += custom_target(
  input: embedded_files,
  output: 'embedded.c',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)

if not get_option('wheel')
  install_headers('onnxcc.h')
  shared_library(
    'onnxcc',
    'library.c',
    c_args: '-Wno-missing-prototypes',
    dependencies: cc.find_library('dl', required: false),
    soversion: 0,
    install: true,
    install_dir: 'lib',
  )
endif
