compiler_dependencies += dependency('libprotobuf-c')
onnx_schema = custom_target(
  'onnx-proto',
  input: 'onnx.proto',
  output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
  command: [find_program('protoc-c'), '--c_out=@OUTDIR@', '-I@CURRENT_SOURCE_DIR@', '@INPUT@'],
)
compiler_sources += onnx_schema

compiler_sources += files(
  'foreign_files.c',
  'proto.c',
  'wire.c',
)
