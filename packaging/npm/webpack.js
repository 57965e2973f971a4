/** @import { Settings } from "./compile.js" */
import { compileModel } from "./compile.js";

export const raw = true;

/** @this {import("webpack").LoaderContext<Settings>} */
export default async function onnxcc() {
  const { code, sources } = await compileModel(
    this.resourcePath,
    this.rootContext,
    this.getOptions(),
  );
  for (const source of sources) this.addDependency(source);
  return code;
}
