// What the caller sees: `load`, and the model that it gives.
/** @import { Backend, LoadOptions, ModelOf, RunOptions, Tensor } from "./api.js" */
/** @import { Bundle, Engine, EngineOptions, Plan, Port, Ports } from "./plan.js" */
/** @typedef {ModelOf<Record<string, unknown>, Record<string, unknown>>} AnyModel */
import { findSources, isMismatch } from "./files.js";
import { givePictures, takePictures } from "./pictures.js";
import { besideLoader, checkEngine, countCores, importLate } from "./platform.js";
import { createRemoteEngine } from "./remote.js";
import { kindOf, takeTensor } from "./tensors.js";
import { takeTurn } from "./turns.js";
import { giveValue, groupPorts, infoOf, isOptional, RunStrings, takeValue } from "./values.js";

const LOAD_OPTIONS = [
  "device",
  "gpuDevice",
  "threads",
  "relaxedSimd",
  "seed",
  "worker",
  "wasm",
  "weights",
  "fetch",
  "onProgress",
  "signal",
];
const RUN_OPTIONS = ["fit", "crop", "size", "raw"];
const MOST_THREADS = 256;

function checkOptions(/** @type {unknown} */ options, /** @type {string[]} */ known) {
  const expected = () => `the options are { ${known.join(", ")} }`;
  if (Object(options) !== options || options instanceof URL)
    throw new TypeError(`${expected()}, but got ${options}`);
  for (const name of Object.keys(Object(options)))
    if (!known.includes(name)) throw new TypeError(`there is no option "${name}"; ${expected()}`);
}

function checkNames(
  /** @type {Port[][]} */ values,
  /** @type {string[]} */ folded,
  /** @type {unknown} */ inputs,
) {
  const names = values.map(([port]) => port.name);
  const expected = () => `the model takes { ${names.map((n) => JSON.stringify(n)).join(", ")} }`;
  if (kindOf(inputs) !== "Object") throw new TypeError(`${expected()}, but got ${kindOf(inputs)}`);
  const given = Object.keys(/** @type {object} */ (inputs));
  for (const name of given.filter((each) => !names.includes(each)))
    throw new TypeError(
      folded.includes(name)
        ? `input "${name}" is compiled in, as a weight or a value that decides a shape; ` +
            "to change it, compile the model with --bind"
        : `there is no input "${name}"; ${expected()}`,
    );
  for (const ports of values)
    if (!given.includes(ports[0].name) && !isOptional(ports) && !ports[0].defaultBytes)
      throw new TypeError(`input "${ports[0].name}" is missing; ${expected()}`);
}

async function takeInputs(
  /** @type {Port[][]} */ values,
  /** @type {Record<string, unknown>} */ inputs,
  /** @type {RunOptions} */ options,
  /** @type {RunStrings} */ strings,
) {
  const take = async (/** @type {Port[]} */ ports) => {
    const [port] = ports;
    const value = Object.hasOwn(inputs, port.name) ? inputs[port.name] : undefined;
    return port.image && ports.length === 1
      ? takePictures(port, value, options)
      : takeValue(ports, value, strings);
  };
  return (await Promise.all(values.map(take))).flat();
}

function metadataOf(/** @type {Bundle["boundary"]} */ { metadata }) {
  const inCamelCase = (/** @type {[string, unknown]} */ [key, value]) => [
    key.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
    structuredClone(value),
  ];
  return Object.fromEntries(Object.entries(metadata).map(inCamelCase));
}

/**
 * @param {Plan} plan
 * @param {Bundle["boundary"]} boundary
 * @param {Engine | undefined} engine
 * @param {Pick<Engine, "backend" | "threads" | "reason"> & { cores: number }} facts
 * @returns {AnyModel}
 */
function createModel(plan, boundary, engine, { backend, threads, reason, cores }) {
  const resets = { asked: 0, done: 0 };
  const liveEngine = () => {
    if (!engine) throw new Error("the model has been disposed");
    return engine;
  };
  const runNow = (/** @type {Tensor[]} */ tensors, /** @type {number} */ asked) => {
    const isReset = asked > resets.done;
    resets.done = asked;
    return liveEngine().run(tensors, isReset);
  };
  /** @type {Promise<unknown>} */
  let latest = Promise.resolve();
  /**
   * Calls take their turns in the order in which they come, which matters to a model with states.
   * @template Given, Result
   * @param {Given | Promise<Given>} taken
   * @param {(given: Given, resetsAsked: number) => Result | Promise<Result>} work
   */
  const inTurn = (taken, work) => {
    const { asked } = resets;
    const working = Promise.all([taken, latest]).then(([given]) => work(given, asked));
    latest = Promise.allSettled([latest, working]).then(() => {});
    return working;
  };
  const runInTurn = (/** @type {Tensor[] | Promise<Tensor[]>} */ taken) =>
    inTurn(taken, (tensors, asked) => takeTurn(threads, cores, () => runNow(tensors, asked)));
  const [given, taken] = [groupPorts(plan.inputs), groupPorts(plan.outputs)];
  const indices = new Map(boundary.strings.map((text, index) => [text, index]));
  /** @type {Ports} */
  const plain = {
    inputs: plan.inputs,
    run: async (inputs) => runInTurn(plan.inputs.map((port, i) => takeTensor(port, inputs[i]))),
  };
  return {
    backend,
    threads,
    reason,
    inputs: given.filter(([port]) => !port.defaultBytes).map(infoOf),
    overridableInputs: given.filter(([port]) => port.defaultBytes).map(infoOf),
    outputs: taken.map(infoOf),
    metadata: metadataOf(boundary),
    [Symbol.for("onnxcc.ports")]: plain,
    async run(inputs, options = {}) {
      checkNames(given, boundary.foldedInputs, inputs);
      checkOptions(options, RUN_OPTIONS);
      const strings = new RunStrings(boundary.strings, indices);
      const results = await runInTurn(takeInputs(given, inputs, options, strings));
      const isBatch = plan.inputs.some((port) => port.image && Array.isArray(inputs[port.name]));
      const give = (/** @type {Port[]} */ ports) => {
        const tensors = results.splice(0, ports.length);
        const isPicture = ports[0].image && ports.length === 1 && !options.raw;
        const value = isPicture
          ? givePictures(tensors[0], isBatch)
          : giveValue(ports, tensors, strings);
        return [ports[0].name, value];
      };
      return Object.fromEntries(taken.map(give));
    },
    reset() {
      resets.asked++;
    },
    async truncate(length) {
      if (!Number.isInteger(length))
        throw new TypeError(`the length must be a whole number, but is ${length}`);
      await inTurn(length, (_, asked) => liveEngine().truncate(length, asked > resets.done));
    },
    dispose() {
      engine?.dispose();
      engine = undefined;
    },
  };
}

function checkSeed(/** @type {number | bigint} */ seed) {
  if (!((Number.isInteger(seed) || typeof seed === "bigint") && seed >= 0 && seed < 2 ** 64))
    throw new RangeError(`seed must be a whole number from 0 to 2^64 - 1, but is ${seed}`);
}

/** The device that the options ask for, if any. */
function checkLoadOptions(/** @type {string[]} */ devices, /** @type {LoadOptions} */ options) {
  checkOptions(options, LOAD_OPTIONS);
  const { gpuDevice, device = gpuDevice && "webgpu", threads = 1, seed = 0 } = options;
  checkSeed(seed);
  if (device !== undefined && !devices.includes(device))
    throw new Error(
      `cannot run on the device "${device}": this bundle has only "${devices.join('" and "')}"` +
        (device === "webgpu" ? "; compile it with --device webgpu" : ""),
    );
  if (!(Number.isInteger(threads) && threads >= 1 && threads <= MOST_THREADS))
    throw new RangeError(
      `threads must be a whole number from 1 to ${MOST_THREADS}, but is ${threads}`,
    );
  if (threads > 1 && device === "webgpu") throw new Error(`cannot use ${threads} threads on a GPU`);
  if (gpuDevice && (!gpuDevice.queue || device !== "webgpu" || options.worker))
    throw new TypeError('gpuDevice must be a GPUDevice, with neither a worker nor device: "wasm"');
  if (options.weights && !device && devices.length > 1)
    throw new TypeError("each device has its own weights, so the option weights needs a device");
  return device;
}

/** @returns {Promise<AnyModel>} */
async function loadOnce(
  /** @type {Bundle} */ bundle,
  /** @type {LoadOptions} */ options,
  /** @type {RequestCache | undefined} */ cache = undefined,
) {
  const devices = /** @type {Backend[]} */ (Object.keys(bundle.backends));
  const device = checkLoadOptions(devices, options);
  checkEngine();
  const { gpuDevice, threads, relaxedSimd, seed, onProgress, signal, fetch } = options;
  const sources = /** @type {EngineOptions["sources"]} */ ({});
  for (const name of device ? [device] : devices)
    sources[name] = await findSources(bundle.backends[name], options);
  const cores = await countCores();
  const create = options.worker ? createRemoteEngine : bundle.createEngine;
  const wishes = { device, gpuDevice, threads, relaxedSimd, seed, fetch, cache };
  const engine = await create(bundle, { ...wishes, sources, onProgress, signal });
  return createModel(bundle.backends[engine.backend].plan, bundle.boundary, engine, {
    ...engine,
    cores,
  });
}

/** The server's present loader, unless this is that or is no file of its own. */
async function newerLoader(/** @type {Bundle} */ bundle) {
  const own = await besideLoader(bundle.name);
  if (import.meta.url !== own.href) return undefined;
  // The next visit then starts with it.
  await (await fetch(own, { cache: "reload" })).arrayBuffer();
  return importLate(`${own}?t=${Date.now()}`);
}

/** After a redeploy, a cache may hold an old copy of any file, this one included. */
export async function loadBundle(
  /** @type {Bundle} */ bundle,
  /** @type {LoadOptions} */ options = {},
) {
  const isStale = (/** @type {unknown} */ error) =>
    isMismatch(error) && / from https?:/.test(Object(error).message);
  return loadOnce(bundle, options).catch((error) => {
    if (!isStale(error)) throw error;
    return loadOnce(bundle, options, "reload").catch(async (again) => {
      const newer = isStale(again) && (await newerLoader(bundle).catch(() => {}));
      if (!newer) throw again;
      return /** @type {Promise<AnyModel>} */ (newer.load(options));
    });
  });
}
