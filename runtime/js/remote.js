// An engine in a worker: the caller's side, and then the worker's.
/** @import { Tensor } from "./api.js" */
/** @import { Bundle, Engine, EngineOptions, Notice, Plan, Shared } from "./plan.js" */
import { joinPool } from "./helper.js";
import { ownPort, startWorker } from "./workers.js";

function buffersOf(/** @type {Tensor[]} */ tensors) {
  return tensors.map((tensor) => /** @type {ArrayBuffer} */ (tensor.data.buffer));
}

/** A function cannot go to a worker, so the caller's `fetch` runs here, and the bytes go there. */
async function fetchFor(
  /** @type {NonNullable<Notice["wanted"]>} */ { url, reply },
  /** @type {EngineOptions} */ { fetch: given = fetch, cache, signal },
) {
  try {
    const response = await given(url, { cache, signal });
    const body = await response.arrayBuffer();
    reply.postMessage({ status: response.status, body }, [body]);
  } catch (error) {
    reply.postMessage({ problem: Object(error).message });
  }
}

/** @returns {Promise<Response>} */
function fetchThrough(/** @type {MessagePort} */ port, /** @type {string} */ url) {
  const { port1, port2: reply } = new MessageChannel();
  port.postMessage({ notice: { wanted: { url, reply } } }, [reply]);
  return new Promise((resolve, reject) => {
    port1.onmessage = ({ data: { status, body, problem } }) => {
      port1.close();
      if (body) resolve(new Response(body, { status }));
      else reject(new Error(problem));
    };
  });
}

/** @returns {Promise<Engine>} */
export async function createRemoteEngine(
  /** @type {Bundle} */ bundle,
  /** @type {EngineOptions} */ options,
) {
  const { onProgress, signal, fetch: given, ...load } = options;
  const worker = await startWorker(bundle, ({ progress, wanted }) =>
    wanted ? fetchFor(wanted, options) : progress && onProgress?.(progress),
  );
  // The worker's copy of the loader may have come from a cache, with another compilation's plans.
  const plans = Object.entries(bundle.backends).map(([name, { plan }]) => [name, { plan }]);
  try {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", worker.stop);
    const facts = /** @type {Engine} */ (await worker.ask({ load, plans, hasFetch: !!given }));
    return {
      ...facts,
      run: (run, resets) =>
        /** @type {Promise<Tensor[]>} */ (worker.ask({ run, resets }, buffersOf(run))),
      truncate: (truncate, resets) =>
        /** @type {Promise<void>} */ (worker.ask({ truncate, resets })),
      dispose: worker.stop,
    };
  } catch (error) {
    worker.stop();
    throw signal?.aborted ? signal.reason : error;
  } finally {
    signal?.removeEventListener("abort", worker.stop);
  }
}

/**
 * @typedef {object} Request A worker either holds an engine, or is one of an engine's threads.
 * @property {EngineOptions} [load]
 * @property {[string, { plan: Plan }][]} plans
 * @property {boolean} hasFetch
 * @property {Tensor[]} [run]
 * @property {number} [truncate]
 * @property {boolean} resets
 * @property {Shared} serve
 * @property {number} thread
 */

export async function serveIfWorker(/** @type {Bundle} */ bundle) {
  const port = await ownPort();
  if (!port) return;
  const send = (/** @type {object} */ message, /** @type {ArrayBuffer[]} */ transfer = []) =>
    port.postMessage(message, transfer);
  /** @type {Engine} */
  let engine;
  port.onmessage = async (/** @type {MessageEvent<Request>} */ { data: request }) => {
    try {
      if (request.load) {
        Object.assign(bundle.backends, Object.fromEntries(request.plans));
        engine = await bundle.createEngine(bundle, {
          ...request.load,
          fetch: request.hasFetch ? (url) => fetchThrough(port, url) : undefined,
          onProgress: (progress) => send({ notice: { progress } }),
        });
        const { backend, threads, reason } = engine;
        send({ result: { backend, threads, reason } });
      } else if (request.run) {
        const result = await engine.run(request.run, request.resets);
        send({ result }, buffersOf(result));
      } else if (request.truncate !== undefined) {
        await engine.truncate(request.truncate, request.resets);
        send({});
      } else {
        await joinPool(request, port);
      }
    } catch (error) {
      send({ error });
    }
  };
}
