// What the caller sees: `load`, and the model that it gives.
/** @import { LoadOptions, ModelOf, RunOptions, Tensor, TensorInfo } from "./api.js" */
/** @import { Bundle, Engine, Plan, Port } from "./plan.js" */
/** @typedef {ModelOf<Record<string, unknown>, Record<string, unknown>>} AnyModel */
import { createEngine } from "./engine.js";
import { findSources } from "./files.js";
import { givePictures, takePictures } from "./pictures.js";
import { countCores } from "./platform.js";
import { createRemoteEngine } from "./remote.js";
import { checkNames, takeTensor } from "./tensors.js";
import { takeTurn } from "./turns.js";

const LOAD_OPTIONS = ["device", "threads", "worker", "wasm", "weights", "onProgress", "signal"];
const RUN_OPTIONS = ["fit", "crop", "size", "raw"];
const MOST_THREADS = 256;

function checkOptions(/** @type {unknown} */ options, /** @type {string[]} */ known) {
  const expected = () => `the options are { ${known.join(", ")} }`;
  if (Object(options) !== options || options instanceof URL)
    throw new TypeError(`${expected()}, but got ${options}`);
  for (const name of Object.keys(Object(options)))
    if (!known.includes(name)) throw new TypeError(`there is no option "${name}"; ${expected()}`);
}

/** @returns {TensorInfo} */
function infoOf(/** @type {Port} */ { dimsSlot, bytesSlot, ...info }) {
  return structuredClone(info);
}

function takeInputs(
  /** @type {Plan} */ plan,
  /** @type {Record<string, unknown>} */ inputs,
  /** @type {RunOptions} */ options,
) {
  checkNames(plan.inputs, inputs);
  checkOptions(options, RUN_OPTIONS);
  const take = async (/** @type {Port} */ port) =>
    (port.image ? takePictures : takeTensor)(port, inputs[port.name], options);
  return Promise.all(plan.inputs.map(take));
}

/**
 * @param {Plan} plan
 * @param {Engine | undefined} engine
 * @param {{ threads: number, reason: string, cores: number }} facts
 * @returns {AnyModel}
 */
function createModel(plan, engine, { threads, reason, cores }) {
  const runNow = (/** @type {Tensor[]} */ tensors) => {
    if (!engine) throw new Error("the model has been disposed");
    return engine.run(tensors);
  };
  /** @type {Promise<unknown>} */
  let latest = Promise.resolve();
  return {
    backend: "wasm",
    threads,
    reason,
    inputs: plan.inputs.map(infoOf),
    outputs: plan.outputs.map(infoOf),
    async run(inputs, options = {}) {
      const tensors = await takeInputs(plan, inputs, options);
      const running = latest.then(() => takeTurn(threads, cores, () => runNow(tensors)));
      latest = running.then(
        () => {},
        () => {},
      );
      const results = await running;
      const isBatch = plan.inputs.some((port) => Array.isArray(inputs[port.name]));
      const give = (/** @type {Port} */ port, /** @type {number} */ i) => [
        port.name,
        port.image && !options.raw ? givePictures(results[i], isBatch) : results[i],
      ];
      return Object.fromEntries(plan.outputs.map(give));
    },
    dispose() {
      engine?.dispose();
      engine = undefined;
    },
  };
}

export async function loadBundle(
  /** @type {Bundle} */ bundle,
  /** @type {LoadOptions} */ options = {},
) {
  checkOptions(options, LOAD_OPTIONS);
  const { device = "wasm", threads, onProgress, signal } = options;
  if (device !== "wasm")
    throw new Error(`cannot run on the device "${device}": this bundle has only "wasm"`);
  if (
    threads !== undefined &&
    !(Number.isInteger(threads) && threads >= 1 && threads <= MOST_THREADS)
  )
    throw new RangeError(
      `threads must be a whole number from 1 to ${MOST_THREADS}, but is ${threads}`,
    );
  const sources = await findSources(bundle, options);
  const cores = await countCores();
  const create = options.worker ? createRemoteEngine : createEngine;
  const engine = await create(bundle, { sources, threads, onProgress, signal });
  return createModel(bundle.plan, engine, { ...engine, cores });
}
