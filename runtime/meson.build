# The runtime is compiled here for each architecture and embedded in the compiler, which puts a copy
# in each model. It is kept as assembly, since compiling it from bitcode each time would take LLVM
# longer than a small model does.
clang = find_program('clang-19', 'clang')
runtime_flags = [
  '-std=c11', '-O2', '-ffreestanding', '-fPIC', '-fasynchronous-unwind-tables',
  '-fno-stack-protector', '-fno-ident', '-fno-addrsig', '-fno-verbose-asm',
  '-Wall', '-Wextra', '-Wconversion', '-I' + meson.project_source_root(),
] + (get_option('werror') ? ['-Werror'] : [])
# Atomics must not become calls into libgcc.
architecture_flags = {'x86_64': [], 'aarch64': ['-mno-outline-atomics']}

embedded_files = files('onnxcc.h')
foreach architecture, flags : architecture_flags
  embedded_files += custom_target(
    input: ['session.c', 'cpu.c', 'memory.c', 'pool.c'],
    output: architecture + '.s',
    depfile: architecture + '.d',
    command: [
      clang, f'--target=@architecture@-linux-gnu', runtime_flags, flags, '-MD', '-MF', '@DEPFILE@',
      '-include', '@INPUT1@', '-include', '@INPUT2@', '-include', '@INPUT3@',
      '-S', '@INPUT0@', '-o', '@OUTPUT@',
    ],
  )
endforeach
subdir('js')

compiler_sources += custom_target(
  input: embedded_files,
  output: 'embedded.c',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)

install_headers('onnxcc.h')
