// The host of ir/kernel/program.h, on the calling thread.
/** @import { Tensor } from "./api.js" */
/** @import { Files } from "./files.js" */
/** @import { Bundle, Engine, EngineOptions, Exported, Plan, Port, Remote } from "./plan.js" */
import { readCode, readWeights, whileLoading } from "./files.js";
import { aligned, createMemory, growMemory, placeRegions } from "./memory.js";
import { canShareMemory, countCores, startWorker } from "./platform.js";
import { createControl, exportsOf, Pool } from "./pool.js";
import { hasRelaxedSimd } from "./relaxed.js";
import { STREAM_BYTES, Streams } from "./streams.js";
import { bytesOf, copyToTensor } from "./tensors.js";

const [WORKSPACE_SLOT, SCRATCH_SLOT, FIRST_KEPT_SLOT] = [0, 1, 2];
/** A browser does not say which cores are slow, or two halves of one. */
const MOST_DEFAULT_THREADS = 8;
const NOT_ISOLATED =
  "the page is not cross-origin isolated; serve it with the headers " +
  '"Cross-Origin-Opener-Policy: same-origin" and "Cross-Origin-Embedder-Policy: require-corp"';

async function chooseThreads(/** @type {Plan} */ plan, /** @type {number | undefined} */ asked) {
  if (asked && asked > 1 && !canShareMemory())
    throw new Error(`cannot use ${asked} threads: ${NOT_ISOLATED}`);
  if (asked) return { threads: asked, why: "as asked" };
  if (!canShareMemory()) return { threads: 1, why: `since ${NOT_ISOLATED}` };
  if (!plan.usesThreads) return { threads: 1, why: "since the model is too small to share" };
  const cores = await countCores();
  return { threads: Math.min(cores, MOST_DEFAULT_THREADS), why: `for ${cores} cores` };
}

async function chooseRelaxed(/** @type {Plan} */ plan, /** @type {boolean | undefined} */ asked) {
  const [begin, end] = plan.multiplyAdds;
  if (asked === false || begin === end) return false;
  const isThere = await hasRelaxedSimd();
  if (asked && !isThere) throw new Error("cannot use relaxed SIMD: this engine lacks it");
  return isThere;
}

/**
 * @param {{ module: WebAssembly.Module, memory: WebAssembly.Memory, control: Int32Array, threads: number }} shared
 */
export async function instantiate({ module, memory, control, threads }) {
  const pool = new Pool([], memory, control, threads);
  const env = { memory, launch: pool.launch.bind(pool) };
  const instance = await WebAssembly.instantiate(module, { env });
  pool.kernels = exportsOf(instance, "kernel");
  return { instance, pool };
}

export function failureOf(
  /** @type {Plan} */ plan,
  /** @type {number} */ status,
  /** @type {Int32Array} */ frame,
) {
  const { message, slots } = plan.errors[status - 1];
  const values = slots.map((slot) => frame[slot]);
  return new RangeError(message.replaceAll("{}", () => `${values.shift()}`));
}

/** An output's dimensions, once a run is done. */
export function dimsOf(/** @type {Port} */ port, /** @type {Int32Array} */ frame) {
  const rank = port.rankSlot ? frame[port.rankSlot] : port.dims.length;
  return frame.subarray(port.dimsSlot, port.dimsSlot + rank);
}

export function beginFrame(
  /** @type {Plan} */ plan,
  /** @type {Int32Array} */ frame,
  /** @type {Tensor[]} */ inputs,
  /** @type {boolean} */ resets,
) {
  frame.fill(0, resets ? 0 : FIRST_KEPT_SLOT + plan.keptSlots);
  for (const [i, { dims }] of inputs.entries()) frame.set(dims, plan.inputs[i].dimsSlot);
}

export function truncateCaches(
  /** @type {Plan} */ plan,
  /** @type {Int32Array} */ frame,
  /** @type {number} */ length,
  /** @type {boolean} */ resets,
) {
  if (plan.truncationRefusal) throw new Error(`cannot truncate: ${plan.truncationRefusal}`);
  const [held, ...others] = plan.lengthSlots.map((slot) => (resets ? 0 : frame[slot]));
  if (others.some((other) => other !== held))
    throw new Error("cannot truncate: the caches differ in length; reset the model");
  if (length < 0 || length > held)
    throw new RangeError(`cannot truncate to ${length}: the length of the caches is ${held}`);
  for (const slot of plan.lengthSlots) frame[slot] = length;
}

/** It follows the weights. Views of shared memory stay valid when that grows. */
function frameIn(/** @type {WebAssembly.Memory} */ memory, /** @type {Plan} */ plan) {
  const address = aligned(plan.weightsAddress + plan.weightBytes);
  growMemory(memory, address + 4 * plan.frameSlots);
  return new Int32Array(memory.buffer, address, plan.frameSlots);
}

/**
 * The workspace comes first, so that the states at its start stay in place from run to run.
 * @param {Plan} plan
 * @param {Exported[]} segments
 * @param {Pool} pool
 * @param {Streams} streams
 * @param {Tensor[]} inputs
 * @param {boolean} resets
 */
function runSegments(plan, segments, pool, streams, inputs, resets) {
  const { memory } = pool;
  const frame = frameIn(memory, plan);
  const frameAddress = frame.byteOffset;
  const tableAddress = frameAddress + frame.byteLength;
  const streamNumber = inputs.length + plan.outputs.length;
  const tensorCount = streamNumber + 1;
  const start = tableAddress + 4 * tensorCount;
  growMemory(memory, start);
  const table = new Int32Array(memory.buffer, tableAddress, tensorCount);
  beginFrame(plan, frame, inputs, resets);
  if (resets) streams.reset();

  let made;
  let next = 0;
  // Until a segment has passed its checks, the frame has no sizes.
  do next = segments[-next](frameAddress, tableAddress, plan.weightsAddress, 0, 0);
  while (next < 0 && next % 2 === 0);
  while (next < 0) {
    const sizes = [
      frame[WORKSPACE_SLOT] >>> 0,
      ...inputs.map((input) => input.data.byteLength),
      ...plan.outputs.map((port) => frame[port.bytesSlot] >>> 0),
      STREAM_BYTES,
    ];
    const isFirst = !made;
    made = placeRegions(memory, start, sizes, made?.regions);
    const [workspace, ...addresses] = made.regions.map((region) => region.address);
    const [scratch, scratchBytes] = [aligned(made.end), frame[SCRATCH_SLOT] >>> 0];
    growMemory(memory, scratch + pool.threads * scratchBytes);
    table.set(addresses);
    for (const [i, { data }] of isFirst ? inputs.entries() : [])
      new Uint8Array(memory.buffer).set(bytesOf(data), table[i]);
    if (isFirst && plan.draws)
      new BigUint64Array(memory.buffer, table[streamNumber], 2).set(streams.take());
    pool.begin(scratch, scratchBytes);
    next = segments[-next](frameAddress, tableAddress, plan.weightsAddress, workspace, scratch);
  }
  if (next) throw failureOf(plan, next, frame);
  return plan.outputs.map((port, i) =>
    copyToTensor(
      port.type,
      new Uint8Array(memory.buffer, table[inputs.length + i], frame[port.bytesSlot]),
      dimsOf(port, frame),
    ),
  );
}

/**
 * Adds a worker to `workers` for each thread but the caller's. Gives the reason if one fails.
 * @param {Bundle} bundle
 * @param {Parameters<typeof instantiate>[0]} shared
 * @param {Remote[]} workers
 */
async function startHelpers(bundle, shared, workers) {
  try {
    while (workers.length < shared.threads - 1) workers.push(await startWorker(bundle));
    await Promise.all(workers.map((worker, i) => worker.ask({ serve: shared, thread: i + 1 })));
    return undefined;
  } catch (error) {
    return `a worker did not start: ${error instanceof Error ? error.message : error}`;
  }
}

/** @returns {Promise<Engine>} */
export async function createEngine(
  /** @type {Bundle} */ bundle,
  /** @type {EngineOptions} */ options,
) {
  const { plan } = bundle.backends.wasm;
  let { threads, why } = await chooseThreads(plan, options.threads);
  const isRelaxed = await chooseRelaxed(plan, options.relaxedSimd);
  const memory = createMemory(plan);
  /** @type {Remote[]} */
  const workers = [];
  const dispose = () => {
    for (const worker of workers.splice(0)) worker.stop();
  };

  const startCode = async (/** @type {Files} */ files) => {
    const module = await readCode(files, isRelaxed);
    const shared = { module, memory, control: createControl(threads), threads };
    const problem = await startHelpers(bundle, shared, workers);
    if (problem && options.threads) throw new Error(`cannot use ${threads} threads: ${problem}`);
    if (problem) {
      dispose();
      [threads, why] = [1, `since ${problem}`];
    }
    return instantiate({ ...shared, threads });
  };
  const block = new Uint8Array(memory.buffer, plan.weightsAddress);
  /** @type {ReturnType<typeof startCode> | undefined} */
  let code;
  const [{ instance, pool }] = await whileLoading(options.signal, (signal) => {
    const files = { plan, sources: options.sources.wasm, signal };
    code = startCode(files);
    return Promise.all([code, readWeights(files, block.set.bind(block), options.onProgress)]);
  }).catch((error) => {
    code?.then(dispose, dispose);
    throw error;
  });

  pool.begin(0, 0);
  for (const setup of exportsOf(instance, "setup")) setup(0, 0, plan.weightsAddress, 0, 0);
  pool.end();
  const segments = exportsOf(instance, "segment");
  const streams = new Streams(options.seed);
  const run = (/** @type {Tensor[]} */ inputs, /** @type {boolean} */ resets) => {
    try {
      return runSegments(plan, segments, pool, streams, inputs, resets);
    } finally {
      pool.end();
      pool.isCold = false;
    }
  };
  const kind = isRelaxed ? "WebAssembly with relaxed SIMD" : "WebAssembly";
  const reason = `${kind} on ${threads} thread${threads > 1 ? "s" : ""}, ${why}`;
  return {
    backend: "wasm",
    threads,
    reason,
    run,
    truncate: (length, resets) => truncateCaches(plan, frameIn(memory, plan), length, resets),
    dispose,
  };
}
