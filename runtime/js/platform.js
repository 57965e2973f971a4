// What differs between hosts: URLs, files, and the features of their engines.
/** @import { Download } from "./plan.js" */

/** Bun and Deno pass for Node, and so does workerd with its flag for that. */
export const hasNode = typeof globalThis.process?.versions?.node === "string";
/** A classic script is the current one only while it starts. */
const SCRIPT_URL = Object(globalThis.document?.currentScript).src;
/** (func (result v128) (i8x16.splat (i32.const 0))) */
const SIMD_PROBE = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0, 10, 8, 1, 6, 0, 65, 0, 253, 15,
  11,
];

/** The name is computed, so that a bundler for browsers does not look for the module. */
export function importNode(/** @type {string} */ name) {
  return importLate(`node:${name}`);
}

export function importLate(/** @type {string} */ specifier) {
  return import(/* @vite-ignore */ /* webpackIgnore: true */ specifier);
}

export async function absoluteUrl(/** @type {string | URL} */ url) {
  const base = globalThis.document?.baseURI ?? globalThis.location?.href;
  if (url instanceof URL || base || /^\w\w+:/.test(url)) return new URL(url, base).href;
  return /** @type {string} */ ((await importNode("url")).pathToFileURL(url).href);
}

/**
 * A file beside the loader or, in a bundle that has no `import.meta`, beside that bundle.
 * @returns {Promise<URL>}
 */
export async function besideLoader(/** @type {string} */ name) {
  const own =
    import.meta.url ??
    (SCRIPT_URL || (typeof __filename === "string" ? __filename : globalThis.location?.href));
  if (!own)
    throw new TypeError(`this host has no URL for ${name}; give load the options wasm and weights`);
  return new URL(encodeURIComponent(name), await absoluteUrl(own));
}

/** @returns {AsyncGenerator<Uint8Array>} */
export async function* readStream(/** @type {ReadableStream<Uint8Array>} */ stream) {
  const reader = stream.getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
}

/** @returns {AsyncGenerator<Uint8Array>} */
export async function* readUrl(
  /** @type {string} */ url,
  /** @type {Download & { signal: AbortSignal }} */ { fetch: given, cache, signal },
) {
  if (!given && hasNode && url.startsWith("file:")) {
    const { createReadStream } = await importNode("fs");
    yield* createReadStream(new URL(url), { highWaterMark: 1 << 20, signal });
    return;
  }
  const get = async (/** @type {string} */ from) => (given ?? fetch)(from, { signal, cache });
  // Offline, a service worker may have the file under its plain URL alone.
  const response = await get(url).catch((error) => {
    const plain = url.replace(/\?v=[\da-f]{16}$/, "");
    if (plain === url || signal.aborted) throw error;
    return get(plain);
  });
  if (!response.ok) throw new Error(`the server answers ${response.status}`);
  if (response.body) yield* readStream(response.body);
}

/** @returns {Promise<number>} */
export async function countCores() {
  const cores = globalThis.navigator?.hardwareConcurrency;
  return cores ?? (hasNode ? (await importNode("os")).availableParallelism() : 1);
}

/** Throws if no model can run here. */
export function checkEngine() {
  const lacks = (/** @type {string} */ what) => {
    throw new Error(`this JavaScript engine lacks ${what}, or has it turned off`);
  };
  if (typeof WebAssembly !== "object") lacks("WebAssembly");
  if (!WebAssembly.validate(new Uint8Array(SIMD_PROBE))) lacks("WebAssembly's SIMD");
  try {
    new WebAssembly.Memory({ initial: 0, maximum: 1, shared: true });
  } catch {
    lacks("WebAssembly's shared memory");
  }
}

/** @returns {string | undefined} */
export function whyNoWorkers() {
  const hasNone = globalThis.navigator?.userAgent === "Cloudflare-Workers";
  return hasNone || !(hasNode || typeof Worker === "function")
    ? "this host cannot start workers"
    : undefined;
}

/** @returns {string | undefined} */
export function whyNoThreads() {
  if (whyNoWorkers()) return whyNoWorkers();
  if (globalThis.isSecureContext === false)
    return "the page is not a secure context; serve it over HTTPS or from localhost";
  if (globalThis.crossOriginIsolated === false && (globalThis.document || !hasNode))
    return (
      "the page is not cross-origin isolated; serve it with the headers " +
      '"Cross-Origin-Opener-Policy: same-origin" and "Cross-Origin-Embedder-Policy: require-corp"'
    );
  return typeof SharedArrayBuffer === "function" ? undefined : "there is no SharedArrayBuffer";
}
