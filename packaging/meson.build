# What `meson install` adds to the programs and the header. Each file finds the command by a
# relative path, so that an installation can move.
data_folder = get_option('datadir')

described = {
  'onnxcc.pc': data_folder / 'pkgconfig',
  'onnxccConfig.cmake': data_folder / 'cmake' / 'onnxcc',
  'onnxccConfigVersion.cmake': data_folder / 'cmake' / 'onnxcc',
}
foreach name, folder : described
  to_prefix = '.'
  foreach part : folder.split('/')
    to_prefix = to_prefix / '..'
  endforeach
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'COMMAND': to_prefix / get_option('bindir') / 'onnxcc',
      'HEADERS': to_prefix / get_option('includedir'),
      'LIBRARIES': to_prefix / 'lib',
      'VERSION': meson.project_version(),
    },
    install_dir: folder,
  )
endforeach

install_data('../LICENSE', install_dir: data_folder / 'doc' / 'onnxcc')

custom_target(
  output: 'onnxcc.1',
  command: [find_program('python3'), files('manual.py'), onnxcc],
  capture: true,
  install: true,
  install_dir: get_option('mandir') / 'man1',
)
