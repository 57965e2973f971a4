command_sources = files(
  'bench.c',
  'compile.c',
  'inspect.c',
  'main.c',
  'run.c',
  'verify.c',
  'data/authorship.c',
  'data/data.c',
  'data/image.c',
  'data/npy.c',
  'data/ports.c',
  'model/inputs.c',
  'model/model.c',
  'model/outputs.c',
  'model/sizes.c',
  'options/image_option.c',
  'options/options.c',
  'options/values.c',
  'report/kept.c',
  'report/memory.c',
  'report/metadata.c',
  'report/profile.c',
  'report/repeats.c',
  'report/report.c',
  'report/tensors.c',
  'run/c_program.c',
  'run/evaluator.c',
  'run/library.c',
  'run/peak.c',
  'run/run.c',
  'run/timing.c',
  'run/web.c',
  'run/wire.c',
  'verify/difference.c',
  'verify/kernels.c',
  'verify/narrow.c',
  'verify/page.c',
  'verify/peer.c',
  'verify/result.c',
  'verify/rewrites.c',
  'verify/rounding.c',
  'verify/seeds.c',
  'verify/subject.c',
)
runner_sources = files(
  '../runtime/guard.c',
  '../runtime/memory.c',
  '../runtime/system/linux.c',
  '../runtime/system/posix.c',
  '../support/arena.c',
  '../support/diagnostic.c',
  '../support/file.c',
  '../support/text.c',
  'run/runner_main.c',
  'run/timing.c',
  'run/wire.c',
)

# The command finds the runner by a relative path, so that an installation can move.
runner_folder = get_option('libexecdir') / 'onnxcc'
to_prefix = '.'
foreach part : get_option('bindir').split('/')
  to_prefix = to_prefix / '..'
endforeach
command_arguments = [
  '-DONNXCC_VERSION="@0@"'.format(meson.project_version()),
  '-DRUNNER_FOLDER="@0@"'.format(to_prefix / runner_folder),
]
