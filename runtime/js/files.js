// Reading the files of a bundle straight into their places.
/** @import { LoadOptions, Source } from "./api.js" */
/** @import { Bundle, BundleFile, EngineOptions, Plan } from "./plan.js" */
import { absoluteUrl, readStream, readUrl } from "./platform.js";

/** @returns {source is string | URL} */
function isUrl(/** @type {unknown} */ source) {
  return typeof source === "string" || source instanceof URL;
}

/** Where each of the plan's files comes from, in a form that can be sent to a worker. */
export async function findSources(
  /** @type {Bundle} */ bundle,
  /** @type {LoadOptions} */ options,
) {
  const [wasmUrl, ...weightUrls] = bundle.urls();
  const names = bundle.plan.files.slice(1).map((file) => file.name);
  const settle = async (/** @type {Source} */ source) => {
    if (isUrl(source)) return absoluteUrl(source);
    if (source instanceof ArrayBuffer || ArrayBuffer.isView(source) || source instanceof Blob)
      return source;
    throw new TypeError("a file must be given as a URL, an ArrayBuffer, a typed array or a Blob");
  };
  const wasm = await settle(options.wasm ?? wasmUrl);
  const beside =
    options.wasm && isUrl(wasm) && !/^(blob|data):/.test(`${wasm}`)
      ? names.map((name) => new URL(encodeURIComponent(name), wasm))
      : weightUrls;
  const weights = [options.weights ?? beside].flat();
  if (weights.length !== names.length)
    throw new TypeError(`weights: expected [${names.join(", ")}], but got ${weights.length} files`);
  return [wasm, ...(await Promise.all(weights.map(settle)))];
}

function readSource(/** @type {Source} */ source, /** @type {AbortSignal} */ signal) {
  if (isUrl(source)) return readUrl(`${source}`, signal);
  if (source instanceof Blob) return readStream(source.stream());
  return ArrayBuffer.isView(source)
    ? [new Uint8Array(source.buffer, source.byteOffset, source.byteLength)]
    : [new Uint8Array(source)];
}

/**
 * Fills `target` with the start of the file. The rest must be its stamp.
 * @param {BundleFile} file
 * @param {Iterable<Uint8Array> | AsyncIterable<Uint8Array>} chunks
 * @param {Uint8Array} target
 * @param {(bytes: number) => void} onChunk
 */
async function copyChunks(file, chunks, target, onChunk) {
  const rest = new Uint8Array(file.bytes - target.length);
  let count = 0;
  for await (const chunk of chunks) {
    if (count + chunk.length > file.bytes)
      throw new Error(`it has more than the expected ${file.bytes} bytes`);
    const head = chunk.subarray(0, Math.max(target.length - count, 0));
    if (head.length) target.set(head, count);
    if (head.length < chunk.length)
      rest.set(chunk.subarray(head.length), count + head.length - target.length);
    count += chunk.length;
    onChunk(chunk.length);
  }
  if (count < file.bytes)
    throw new Error(`it is truncated or another file: it has ${count} of ${file.bytes} bytes`);
  const ending = rest.length ? rest : target.subarray(-file.stamp.length);
  if (String.fromCharCode(...ending) !== file.stamp)
    throw new Error("it is from another compilation; deploy all of a model's files together");
}

/**
 * @param {BundleFile} file
 * @param {Source} source
 * @param {Uint8Array} target
 * @param {AbortSignal} signal
 * @param {(bytes: number) => void} [onChunk]
 */
async function readInto(file, source, target, signal, onChunk = () => {}) {
  try {
    await copyChunks(file, readSource(source, signal), target, onChunk);
  } catch (cause) {
    signal.throwIfAborted();
    const origin = isUrl(source) && !`${source}`.startsWith("data:") ? ` from ${source}` : "";
    const reason = cause instanceof Error ? cause.message : cause;
    throw new Error(`cannot load ${file.name}${origin}: ${reason}`, { cause });
  }
}

export async function readCode(
  /** @type {Plan} */ plan,
  /** @type {EngineOptions} */ options,
  /** @type {AbortSignal} */ signal,
) {
  const bytes = new Uint8Array(plan.files[0].bytes);
  await readInto(plan.files[0], options.sources[0], bytes, signal);
  return WebAssembly.compile(bytes);
}

export function readWeights(
  /** @type {Plan} */ plan,
  /** @type {EngineOptions} */ options,
  /** @type {AbortSignal} */ signal,
  /** @type {WebAssembly.Memory} */ memory,
) {
  const files = plan.files.slice(1);
  const total = files.reduce((sum, file) => sum + file.bytes, 0);
  let loaded = 0;
  const onChunk = (/** @type {number} */ bytes) => {
    loaded += bytes;
    options.onProgress?.({ loaded, total });
  };
  let address = plan.weightsAddress;
  return Promise.all(
    files.map((file, i) => {
      const target = new Uint8Array(memory.buffer, address, file.bytes - file.stamp.length);
      address += target.length;
      return readInto(file, options.sources[i + 1], target, signal, onChunk);
    }),
  );
}
