project(
  'onnxcc',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=3', 'buildtype=release'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wwrite-strings',
    # A field that an initializer leaves out is zero by design.
    '-Wno-missing-field-initializers',
    # Templates of generated code are long strings.
    '-Wno-overlength-strings',
  ),
  # Folded constants must not depend on which compiler built onnxcc, or for which CPU.
  '-ffp-contract=off',
  '-D_GNU_SOURCE',
  language: 'c',
)
if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
root_include = include_directories('.')

# Each folder adds to these.
compiler_sources = []
compiler_dependencies = [cc.find_library('m')]

subdir('support')
subdir('ir')
subdir('frontend')
subdir('passes')
subdir('runtime')
subdir('codegen')
subdir('driver')

compiler_library = static_library(
  'compiler',
  compiler_sources,
  include_directories: root_include,
  implicit_include_directories: false,
  dependencies: compiler_dependencies,
)
compiler = declare_dependency(
  link_with: compiler_library,
  include_directories: root_include,
  dependencies: compiler_dependencies,
)

subdir('cli')
command_place = {'install_dir': get_option('bindir')}
if get_option('wheel')
  python = import('python').find_installation()
  wheel_folder = python.get_install_dir(pure: false) / 'onnxcc' / 'bin'
  runner_folder = wheel_folder
  command_place = {'install_dir': wheel_folder, 'link_args': ['-s', '-Wl,-rpath,$ORIGIN']}
endif
# Programs are declared here so that they land at the top of the build folder.
command_dependencies = [compiler, dependency('stb', include_type: 'system'), dependency('libexif')]
onnxcc = executable(
  'onnxcc',
  command_sources + command_extras,
  c_args: command_arguments,
  dependencies: command_dependencies,
  install: true,
  kwargs: command_place,
)
executable(
  'onnxcc-runner',
  runner_sources,
  include_directories: root_include,
  dependencies: cc.find_library('dl', required: false),
  install: true,
  install_dir: runner_folder,
)
subdir(get_option('wheel') ? 'packaging/wheel' : 'packaging')

if dependency('cmocka', required: get_option('unit_tests')).found()
  subdir('tests/unit')
  executable(
    'onnxcc-planted',
    'tests/plant.c',
    objects: onnxcc.extract_all_objects(recursive: false),
    link_args: '-Wl,--wrap=schedule_for_cpu,--wrap=schedule_for_gpu,--wrap=math_to_storage,--wrap=fold_scales',
    dependencies: command_dependencies,
  )
endif
if get_option('fuzzers')
  subdir('tests/libfuzzer')
endif
