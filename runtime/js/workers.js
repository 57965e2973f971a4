// Starting workers, as browsers do it and as Node, Bun and Deno do.
/** @import { Bundle, Notice, Remote } from "./plan.js" */
/** @typedef {Worker & Partial<Pick<import("node:worker_threads").Worker, "on" | "ref" | "unref">>} AnyWorker */
import { besideLoader, hasNode, importNode, whyNoWorkers } from "./platform.js";

const WORKER_NAME = "onnxcc-worker";
/** Follows the text of helper.js. */
const AS_HELPER = "((port) => (port.onmessage = (event) => joinPool(event.data, port)))";
/** Only Node's kind of worker can be kept from holding up the end of the process. */
const usesNodeWorkers = hasNode && !globalThis.document && Object(process).type !== "worker";

/**
 * @param {AnyWorker} worker
 * @param {(notice: Notice) => void} [onNotice]
 * @returns {Remote}
 */
function remoteOf(worker, onNotice) {
  /** @type {{ resolve(value: unknown): void, reject(error: unknown): void } | undefined} */
  let pending;
  /** @type {unknown} */
  let failure;
  const fail = (/** @type {unknown} */ error) => {
    failure ??= error;
    pending?.reject(failure);
  };
  /** @param {{ notice?: Notice, error?: Error, result?: unknown }} message */
  const receive = ({ notice, error, result }) => {
    if (notice) return onNotice?.(notice);
    worker.unref?.();
    return error ? pending?.reject(error) : pending?.resolve(result);
  };
  if (worker.on) {
    worker.on("message", receive).on("error", fail);
  } else {
    worker.onmessage = (event) => receive(event.data);
    worker.onerror = (event) => fail(new Error(event.message ?? "a worker's script did not load"));
  }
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

/** Runs the whole loader in a worker. */
export async function startWorker(
  /** @type {Bundle} */ bundle,
  /** @type {(notice: Notice) => void} */ onNotice = () => {},
) {
  if (whyNoWorkers()) throw new Error(`cannot use a worker: ${whyNoWorkers()}`);
  const beside = await besideLoader(bundle.name);
  const options = { type: /** @type {const} */ ("module"), name: WORKER_NAME };
  if (!usesNodeWorkers)
    return remoteOf(import.meta.url ? bundle.newWorker() : new Worker(beside, options), onNotice);
  const [threads, files] = [await importNode("worker_threads"), await importNode("fs")];
  const script = files.existsSync(beside) ? beside : new URL(import.meta.url ?? beside);
  return remoteOf(new threads.Worker(script, { argv: [WORKER_NAME], execArgv: [] }), onNotice);
}

/** Runs a thread of the pool, from text, so that no bundler and no cache comes between. */
export async function startHelper(/** @type {Bundle} */ bundle) {
  if (usesNodeWorkers) {
    const { Worker } = await importNode("worker_threads");
    const script = `${bundle.helper}${AS_HELPER}(require("node:worker_threads").parentPort);`;
    return remoteOf(new Worker(script, { eval: true, execArgv: [] }));
  }
  const script = new Blob([bundle.helper, AS_HELPER, "(self);"], { type: "text/javascript" });
  const url = URL.createObjectURL(script);
  try {
    return remoteOf(new Worker(url));
  } finally {
    setTimeout(URL.revokeObjectURL, 60000, url);
  }
}

/** In a worker from startWorker, its end of the channel; elsewhere nothing. */
export async function ownPort() {
  if (usesNodeWorkers)
    return process.argv[2] === WORKER_NAME && (await importNode("worker_threads")).parentPort;
  return !globalThis.document && Reflect.get(globalThis, "name") === WORKER_NAME && globalThis;
}
