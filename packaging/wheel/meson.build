# A wheel is the Python package with the compiler in its folder `bin`.
install_subdir(
  '../../runtime/python/onnxcc',
  exclude_directories: ['__pycache__', 'capi/__pycache__'],
  install_dir: python.get_install_dir(pure: false),
)
install_data('onnxcc', install_dir: get_option('bindir'))

# What the compiler links and manylinux does not promise, with the Debian package of each.
libraries = {
  'libbinaryen.so': 'binaryen',
  'libexif.so.12': 'libexif12',
  'libjansson.so.4': 'libjansson4',
  'libprotobuf-c.so.1': 'libprotobuf-c1',
  'libstb.so.0': 'libstb0',
}
notices = ['glslang-dev', 'libzstd-dev', 'llvm-19', 'spirv-tools', 'zlib1g-dev']
foreach library, package : libraries
  found = run_command(cc.cmd_array(), '-print-file-name=' + library, check: true).stdout().strip()
  custom_target(
    output: library,
    command: ['cp', '--dereference', found, '@OUTPUT@'],
    install: true,
    install_dir: wheel_folder,
  )
  notices += package
endforeach
foreach package : notices
  notice = '/usr/share/doc' / package / 'copyright'
  if import('fs').exists(notice)
    custom_target(
      output: package + '.copyright',
      command: ['cp', '--dereference', notice, '@OUTPUT@'],
      install: true,
      install_dir: wheel_folder / 'notices',
    )
  endif
endforeach
