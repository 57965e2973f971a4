/** Compiles each imported .onnx file, with these options of the onnxcc command. */
export default function onnxcc(settings?: {
  options?: string[] | ((path: string) => string[]);
}): import("vite").Plugin;
