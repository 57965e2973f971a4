/** For the exact types of one model, compile it with the command, which writes a .d.mts file. */
declare module "*.onnx" {
  export const load: import("onnxcc/ort").CompiledModel["load"];
  const model: import("onnxcc/ort").CompiledModel;
  export default model;
}
