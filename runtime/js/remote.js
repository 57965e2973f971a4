// An engine in a worker: the caller's side, and then the worker's.
/** @import { Tensor } from "./api.js" */
/** @import { Bundle, Engine, EngineOptions } from "./plan.js" */
import { instantiate } from "./engine.js";
import { listenAsWorker, startWorker } from "./platform.js";

function buffersOf(/** @type {Tensor[]} */ tensors) {
  return tensors.map((tensor) => /** @type {ArrayBuffer} */ (tensor.data.buffer));
}

/** @returns {Promise<Engine>} */
export async function createRemoteEngine(
  /** @type {Bundle} */ bundle,
  /** @type {EngineOptions} */ options,
) {
  const { onProgress, signal, ...load } = options;
  const worker = await startWorker(bundle, onProgress);
  try {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", worker.stop);
    const facts = /** @type {Engine} */ (await worker.ask({ load }));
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
 * @property {Tensor[]} [run]
 * @property {number} [truncate]
 * @property {boolean} resets
 * @property {Parameters<typeof instantiate>[0]} [serve]
 * @property {number} thread
 */

export function serveIfWorker(/** @type {Bundle} */ bundle) {
  /** @type {Engine} */
  let engine;
  listenAsWorker(async (/** @type {Request} */ request, send) => {
    try {
      if (request.load) {
        engine = await bundle.createEngine(bundle, {
          ...request.load,
          onProgress: (progress) => send({ progress }),
        });
        const { backend, threads, reason } = engine;
        send({ result: { backend, threads, reason } });
      } else if (request.run) {
        const result = await engine.run(request.run, request.resets);
        send({ result }, buffersOf(result));
      } else if (request.truncate !== undefined) {
        await engine.truncate(request.truncate, request.resets);
        send({});
      } else if (request.serve) {
        const { pool } = await instantiate(request.serve);
        send({});
        pool.serve(request.thread);
      }
    } catch (error) {
      send({ error });
    }
  });
}
