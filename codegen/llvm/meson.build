llvm_config = find_program('llvm-config-19', 'llvm-config', version: '>=19')
compiler_dependencies += declare_dependency(
  compile_args: [
    '-isystem' + run_command(llvm_config, '--includedir', check: true).stdout().strip(),
  ],
  link_args: run_command(
    llvm_config, '--link-shared', '--ldflags', '--libs', check: true,
  ).stdout().split(),
)
compiler_sources += files(
  'access.c',
  'boundary.c',
  'descriptor.c',
  'dot.c',
  'elf.c',
  'entry.c',
  'expression.c',
  'function.c',
  'gpu.c',
  'launch.c',
  'library.c',
  'machine.c',
  'module.c',
  'native.c',
)
