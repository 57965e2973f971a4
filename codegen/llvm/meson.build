llvm_config = find_program('llvm-config-19', 'llvm-config', version: '>=19')
llvm_arguments = ['-isystem' + run_command(llvm_config, '--includedir', check: true).stdout().strip()]
llvm_libraries = run_command(llvm_config, '--ldflags', check: true).stdout().split()
if get_option('wheel')
  # LLVM's shared library is too large for a wheel, and needs z3 and ICU.
  targets = ['AArch64', 'ARM', 'PowerPC', 'RISCV', 'X86']
  omitted = ''
  foreach target : run_command(llvm_config, '--targets-built', check: true).stdout().split()
    omitted += target in targets ? '' : f'OMIT(@target@)'
  endforeach
  llvm_arguments += ['-DONNXCC_HAS_LLD', '-DUNUSED_TARGETS=' + omitted]
  llvm_libraries += ['-Wl,--gc-sections', '-llldELF', '-llldCOFF', '-llldMachO', '-llldCommon']
  llvm_libraries += run_command(
    llvm_config, '--link-static', '--libs', targets, 'debuginfopdb', 'libdriver', 'lto', 'option',
    'passes', 'textapi', 'windowsdriver', check: true,
  ).stdout().split()
  llvm_libraries += ['-l:libz.a', '-l:libzstd.a']
  command_extras = files('unused_targets.c')
  compiler_sources += files('lld.cpp')
else
  llvm_libraries += run_command(llvm_config, '--link-shared', '--libs', check: true).stdout().split()
  command_extras = []
endif
compiler_dependencies += declare_dependency(compile_args: llvm_arguments, link_args: llvm_libraries)
compiler_sources += files(
  'access.c',
  'apple.c',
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
  'linker.c',
  'machine.c',
  'module.c',
  'native.c',
  'windows.c',
)
