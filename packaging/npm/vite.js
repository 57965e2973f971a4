/** @import { Settings } from "./compile.js" */
import { compileModel } from "./compile.js";

/** @returns {import("vite").Plugin} */
export default function onnxcc(/** @type {Settings} */ settings = {}) {
  let root = process.cwd();
  return {
    name: "onnxcc",
    enforce: "pre",
    configResolved(config) {
      root = config.root;
    },
    async load(id) {
      const path = id.replace(/\?import$/, "");
      if (!path.endsWith(".onnx")) return undefined;
      const { code, sources } = await compileModel(path, root, settings);
      for (const source of sources) this.addWatchFile(source);
      return code;
    },
  };
}
