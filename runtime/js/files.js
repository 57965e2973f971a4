// Reading the files of a bundle straight into their places.
/** @import { CompiledModule, LoadOptions, Source } from "./api.js" */
/** @import { Build, BundleFile, Download, Plan } from "./plan.js" */
/** @typedef {Download & { plan: Plan, sources: (Source | CompiledModule)[], signal: AbortSignal }} Files */
/** @typedef {(chunk: Uint8Array, offset: number) => void} Put */
import { absoluteUrl, besideLoader, readStream, readUrl } from "./platform.js";
import { fuseMultiplyAdds } from "./relaxed.js";

/** @returns {source is string | URL} */
function isUrl(/** @type {unknown} */ source) {
  return typeof source === "string" || source instanceof URL;
}

/** @returns {source is CompiledModule} */
export function isModule(/** @type {unknown} */ source) {
  return source instanceof WebAssembly.Module;
}

/** Whether a cache may have mixed the files of two compilations. */
export function isMismatch(/** @type {unknown} */ error) {
  return /: it (has more than|is truncated|is from another)/.test(Object(error).message);
}

/** So that a cache keeps each compilation apart. A bundler's name for the file does that already. */
function withVersion(/** @type {URL} */ url, /** @type {BundleFile} */ { name, stamp }) {
  const isPlain = /^http/.test(url.protocol) && decodeURIComponent(url.href).endsWith(`/${name}`);
  return isPlain ? `${url}?v=${stamp}` : url;
}

/** Without `import.meta`, the URLs that are spelled out for bundlers cannot be made. */
async function usualUrls(/** @type {Build} */ { urls, plan }) {
  try {
    return urls();
  } catch {
    return Promise.all(plan.files.map((file) => besideLoader(file.name)));
  }
}

/** Where each of a build's files comes from, in a form that can be sent to a worker. */
export async function findSources(/** @type {Build} */ build, /** @type {LoadOptions} */ options) {
  const [code, ...parts] = build.plan.files;
  const names = parts.map((file) => file.name);
  const settle = async (/** @type {Source} */ source) => {
    if (isUrl(source)) return absoluteUrl(source);
    if (source instanceof ArrayBuffer || ArrayBuffer.isView(source) || source instanceof Blob)
      return source;
    throw new TypeError("a file must be given as a URL, an ArrayBuffer, a typed array or a Blob");
  };
  const given = options.wasm ?? withVersion((await usualUrls(build))[0], code);
  const wasm = isModule(given) ? given : await settle(given);
  const beside = async () => {
    const urls =
      !parts.length || (options.wasm && isUrl(wasm) && !/^(blob|data):/.test(`${wasm}`))
        ? names.map((name) => new URL(encodeURIComponent(name), `${wasm}`))
        : (await usualUrls(build)).slice(1);
    return urls.map((url, i) => withVersion(url, parts[i]));
  };
  const weights = [options.weights ?? (await beside())].flat();
  if (weights.length !== names.length)
    throw new TypeError(`weights: expected [${names.join(", ")}], but got ${weights.length} files`);
  return [wasm, ...(await Promise.all(weights.map(settle)))];
}

function readSource(/** @type {Source} */ source, /** @type {Files} */ files) {
  if (isUrl(source)) return readUrl(`${source}`, files);
  if (source instanceof Blob) return readStream(source.stream());
  return ArrayBuffer.isView(source)
    ? [new Uint8Array(source.buffer, source.byteOffset, source.byteLength)]
    : [new Uint8Array(source)];
}

function checkStamp(/** @type {BundleFile} */ file, /** @type {string} */ stamp) {
  if (stamp !== file.stamp)
    throw new Error("it is from another compilation; deploy all of a model's files together");
}

/**
 * Hands over all of the file, with each chunk's offset, and then checks its stamp.
 * @param {BundleFile} file
 * @param {Iterable<Uint8Array> | AsyncIterable<Uint8Array>} chunks
 * @param {Put} put
 */
async function copyChunks(file, chunks, put) {
  let [count, ending] = [0, ""];
  for await (const chunk of chunks) {
    if (count + chunk.length > file.bytes)
      throw new Error(`it has more than the expected ${file.bytes} bytes`);
    const stampStart = Math.max(file.bytes - file.stamp.length - count, 0);
    ending += String.fromCharCode(...chunk.subarray(stampStart));
    put(chunk, count);
    count += chunk.length;
  }
  if (count < file.bytes)
    throw new Error(`it is truncated or another file: it has ${count} of ${file.bytes} bytes`);
  checkStamp(file, ending);
}

async function readFile(
  /** @type {Files} */ files,
  /** @type {number} */ number,
  /** @type {Put} */ put,
) {
  const [file, source] = [files.plan.files[number], files.sources[number]];
  try {
    if (!isModule(source)) return await copyChunks(file, readSource(source, files), put);
    const [stamp] = WebAssembly.Module.customSections(source, "onnxcc");
    checkStamp(file, new TextDecoder().decode(stamp));
  } catch (cause) {
    files.signal.throwIfAborted();
    const origin =
      isUrl(source) && !`${source}`.startsWith("data:") ? ` from ${`${source}`.split("?")[0]}` : "";
    const reason = cause instanceof Error ? cause.message : cause;
    throw new Error(`cannot load ${file.name}${origin}: ${reason}`, { cause });
  }
}

export async function readCode(/** @type {Files} */ files, isRelaxed = false) {
  const bytes = new Uint8Array(files.plan.files[0].bytes);
  await readFile(files, 0, (chunk, offset) => bytes.set(chunk, offset));
  if (isModule(files.sources[0])) return files.sources[0];
  if (isRelaxed) fuseMultiplyAdds(bytes, files.plan.multiplyAdds);
  return WebAssembly.compile(bytes);
}

/** `put` gets the offsets in the block of weights. */
export function readWeights(
  /** @type {Files} */ files,
  /** @type {Put} */ put,
  /** @type {LoadOptions["onProgress"]} */ onProgress,
) {
  const parts = files.plan.files.slice(1);
  const total = parts.reduce((sum, file) => sum + file.bytes, 0);
  let [loaded, end] = [0, 0];
  const readPart = (/** @type {BundleFile} */ file, /** @type {number} */ i) => {
    const [start, size] = [end, file.bytes - file.stamp.length];
    end += size;
    return readFile(files, i + 1, (chunk, offset) => {
      if (offset < size) put(chunk.subarray(0, size - offset), start + offset);
      loaded += chunk.length;
      onProgress?.({ loaded, total });
    });
  };
  return Promise.all(parts.map(readPart));
}

/**
 * Gives `load` a signal that follows the caller's, and that stops the other reads if one fails.
 * @template T
 * @param {AbortSignal | undefined} signal
 * @param {(signal: AbortSignal) => Promise<T>} load
 */
export async function whileLoading(signal, load) {
  const loading = new AbortController();
  const abort = () => loading.abort(signal?.reason);
  signal?.throwIfAborted();
  signal?.addEventListener("abort", abort);
  try {
    const result = await load(loading.signal);
    loading.signal.throwIfAborted();
    return result;
  } catch (error) {
    loading.abort(error);
    throw error;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}
