# The runtime is compiled to bitcode for each architecture and embedded in the compiler, which
# links a copy into each model. The bitcode must come from the LLVM that will read it.
llvm_config = find_program('llvm-config-19', 'llvm-config', version: '>=19')
llvm_programs = run_command(llvm_config, '--bindir', check: true).stdout().strip()
clang = find_program(llvm_programs / 'clang')
llvm_link = find_program(llvm_programs / 'llvm-link')

runtime_names = ['cpu', 'memory', 'pool', 'session']
runtime_flags = [
  '-std=c11', '-Os', '-ffreestanding', '-fPIC', '-fno-stack-protector', '-fno-ident',
  '-Wall', '-Wextra', '-Wconversion', '-I' + meson.project_source_root(),
] + (get_option('werror') ? ['-Werror'] : [])
# Atomics must not become calls into libgcc.
architecture_flags = {'x86_64': [], 'aarch64': ['-mno-outline-atomics']}

embedded_files = [files('onnxcc.h')]
embedded_pairs = ['embedded_onnxcc_h=@INPUT0@']
foreach architecture, flags : architecture_flags
  parts = []
  foreach name : runtime_names
    parts += custom_target(
      input: name + '.c',
      output: f'@name@.@architecture@.bc',
      depfile: f'@name@.@architecture@.d',
      command: [
        clang, f'--target=@architecture@-linux-gnu', runtime_flags, flags,
        '-MD', '-MF', '@DEPFILE@', '-emit-llvm', '-c', '@INPUT@', '-o', '@OUTPUT@',
      ],
    )
  endforeach
  embedded_pairs += 'embedded_' + architecture + '=@INPUT' + embedded_files.length().to_string() + '@'
  embedded_files += custom_target(
    input: parts,
    output: f'runtime.@architecture@.bc',
    command: [llvm_link, '@INPUT@', '-o', '@OUTPUT@'],
  )
endforeach

compiler_sources += custom_target(
  input: embedded_files,
  output: 'embedded.c',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', embedded_pairs],
)

install_headers('onnxcc.h')
