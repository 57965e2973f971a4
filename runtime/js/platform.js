// What differs between browsers and Node: URLs, files and workers.
/** @import { Progress } from "./api.js" */
/** @import { Bundle, Remote } from "./plan.js" */

const WORKER_NAME = "onnxcc-worker";
const hasNode = typeof globalThis.process?.versions?.node === "string";
const hasWebWorkers = typeof Worker === "function";

/** The name is computed, so that a bundler for browsers does not look for the module. */
function importNode(/** @type {string} */ name) {
  const specifier = `node:${name}`;
  return import(/* @vite-ignore */ /* webpackIgnore: true */ specifier);
}

export async function absoluteUrl(/** @type {string | URL} */ url) {
  const base = globalThis.document?.baseURI ?? globalThis.location?.href;
  if (url instanceof URL || base || /^\w\w+:/.test(url)) return new URL(url, base).href;
  return /** @type {string} */ ((await importNode("url")).pathToFileURL(url).href);
}

/** @returns {AsyncGenerator<Uint8Array>} */
export async function* readStream(/** @type {ReadableStream<Uint8Array>} */ stream) {
  const reader = stream.getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
}

/** @returns {AsyncGenerator<Uint8Array>} */
export async function* readUrl(/** @type {string} */ url, /** @type {AbortSignal} */ signal) {
  if (hasNode && url.startsWith("file:")) {
    const { createReadStream } = await importNode("fs");
    yield* createReadStream(new URL(url), { highWaterMark: 1 << 20, signal });
    return;
  }
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error(`the server answers ${response.status}`);
  if (response.body) yield* readStream(response.body);
}

/** @returns {Promise<number>} */
export async function countCores() {
  const cores = globalThis.navigator?.hardwareConcurrency;
  return cores ?? (hasNode ? (await importNode("os")).availableParallelism() : 1);
}

export function canShareMemory() {
  return typeof SharedArrayBuffer === "function" && globalThis.crossOriginIsolated !== false;
}

/**
 * Runs this same module in a worker. An idle one does not keep Node from exiting.
 * @param {Bundle} bundle
 * @param {(progress: Progress) => void} [onProgress]
 * @returns {Promise<Remote>}
 */
export async function startWorker(bundle, onProgress) {
  /** @type {{ resolve(value: unknown): void, reject(error: unknown): void } | undefined} */
  let pending;
  /** @type {unknown} */
  let failure;
  const fail = (/** @type {unknown} */ error) => {
    failure ??= error;
    pending?.reject(failure);
  };
  /** @param {{ progress?: Progress, error?: Error, result?: unknown }} message */
  const receive = ({ progress, error, result }) => {
    if (progress) return onProgress?.(progress);
    worker.unref?.();
    return error ? pending?.reject(error) : pending?.resolve(result);
  };

  /** @type {Worker & Partial<import("node:worker_threads").Worker>} */
  const worker = hasWebWorkers
    ? bundle.newWorker()
    : new (await importNode("worker_threads")).Worker(new URL(import.meta.url), {
        argv: [WORKER_NAME],
        execArgv: [],
      });
  worker.onmessage = (event) => receive(event.data);
  worker.onerror = (event) => fail(new Error(event.message ?? "a worker's script did not load"));
  worker.on?.("message", receive).on("error", fail);
  return {
    ask: (request, transfer = []) =>
      new Promise((resolve, reject) => {
        if (failure) throw failure;
        pending = { resolve, reject };
        worker.ref?.();
        worker.postMessage(request, transfer);
      }),
    stop() {
      fail(new Error("the model has been disposed"));
      worker.terminate();
    },
  };
}

/**
 * Does nothing, except in a worker from startWorker.
 * @param {(request: never, send: (message: object, transfer?: ArrayBuffer[]) => void) => void} serve
 */
export async function listenAsWorker(serve) {
  const isWorker = hasWebWorkers
    ? !globalThis.document && Reflect.get(globalThis, "name") === WORKER_NAME
    : hasNode && process.argv[2] === WORKER_NAME;
  if (!isWorker) return;
  const port = hasWebWorkers ? globalThis : (await importNode("worker_threads")).parentPort;
  port.onmessage = (/** @type {MessageEvent<never>} */ event) =>
    serve(event.data, (message, transfer) => port.postMessage(message, transfer ?? []));
}
