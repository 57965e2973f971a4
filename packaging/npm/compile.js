// Compiles a model for a bundler, through the onnxcc command.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, rename, rm } from "node:fs/promises";
import { join, parse } from "node:path";
import { promisify } from "node:util";

/**
 * @typedef {object} Settings
 * @property {string[] | ((path: string) => string[])} [options] For the command
 */

async function runCompiler(/** @type {string[]} */ words) {
  try {
    return (await promisify(execFile)(process.env.ONNXCC || "onnxcc", words)).stdout;
  } catch (error) {
    const { code, stderr, message } = Object(error);
    throw new Error(
      code === "ENOENT"
        ? "the onnxcc compiler is not on the PATH; install it, or set ONNXCC to its path"
        : stderr || message,
    );
  }
}

/**
 * Gives a module that stands for the model, and the files that it was compiled from. The bundle's
 * folder is named after its contents, so that no bundler mistakes it for an earlier one.
 */
export async function compileModel(
  /** @type {string} */ path,
  /** @type {string} */ root,
  /** @type {Settings} */ { options = [] },
) {
  const cache = join(root, "node_modules", ".cache", "onnxcc");
  await mkdir(cache, { recursive: true });
  const work = await mkdtemp(join(cache, "work-"));
  try {
    const name = parse(path).name.replace(/[^\w-]/g, "_");
    const words = typeof options === "function" ? options(path) : options;
    const output = join(work, `${name}.wasm`);
    const { sources } = JSON.parse(
      await runCompiler([...words, "--json", "-o", output, "--", path]),
    );
    const loader = await readFile(join(work, `${name}.mjs`));
    const folder = join(cache, createHash("sha256").update(loader).digest("hex").slice(0, 16));
    await rename(work, folder).catch((error) => {
      if (!existsSync(folder)) throw error;
    });
    const specifier = JSON.stringify(join(folder, `${name}.mjs`));
    const code = `import { load } from ${specifier};\nexport { load };\nexport default { load };\n`;
    return { code, sources: /** @type {string[]} */ (sources) };
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
