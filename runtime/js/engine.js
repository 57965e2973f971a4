// The host of ir/kernel/program.h, on the calling thread.
/** @import { Tensor } from "./api.js" */
/** @import { Files } from "./files.js" */
/** @import { Pool } from "./pool.js" */
/** @import { Bundle, Engine, EngineOptions, Exported, Plan, Port, Remote, Shared } from "./plan.js" */
import { isModule, readCode, readWeights, whileLoading } from "./files.js";
import { exportsOf } from "./helper.js";
import { aligned, createMemory, growMemory, Outgrown, placeRegions, usualEnd } from "./memory.js";
import { countCores, whyNoThreads } from "./platform.js";
import { createControl, instantiate, stopServing } from "./pool.js";
import { hasRelaxedSimd } from "./relaxed.js";
import { STREAM_BYTES, Streams } from "./streams.js";
import { bytesOf, copyToTensor } from "./tensors.js";
import { startHelper, startWorker } from "./workers.js";

const [WORKSPACE_SLOT, SCRATCH_SLOT, FIRST_KEPT_SLOT] = [0, 1, 2];
/** A browser does not say which cores are slow, or two halves of one. */
const MOST_DEFAULT_THREADS = 8;

async function chooseThreads(/** @type {Plan} */ plan, /** @type {number | undefined} */ asked) {
  const obstacle = whyNoThreads();
  if (asked && asked > 1 && obstacle) throw new Error(`cannot use ${asked} threads: ${obstacle}`);
  if (asked) return { threads: asked, why: "as asked" };
  if (obstacle) return { threads: 1, why: `since ${obstacle}` };
  if (!plan.usesThreads) return { threads: 1, why: "since the model is too small to share" };
  const cores = await countCores();
  return { threads: Math.min(cores, MOST_DEFAULT_THREADS), why: `for ${cores} cores` };
}

async function chooseRelaxed(/** @type {Plan} */ plan, /** @type {EngineOptions} */ options) {
  const [[begin, end], asked] = [plan.multiplyAdds, options.relaxedSimd];
  if (asked === false || begin === end) return false;
  const isCompiled = isModule(options.sources.wasm[0]);
  const isThere = !isCompiled && (await hasRelaxedSimd());
  if (asked && !isThere)
    throw new Error(
      `cannot use relaxed SIMD: ${isCompiled ? "the module is compiled already" : "this engine lacks it"}`,
    );
  return isThere;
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
 * @param {() => BigUint64Array} draw
 * @param {Tensor[]} inputs
 * @param {boolean} resets
 */
function runSegments(plan, segments, pool, draw, inputs, resets) {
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
      new BigUint64Array(memory.buffer, table[streamNumber], 2).set(draw());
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

/** The code on its threads, for one memory. */
class Crew {
  /** @type {Remote[]} */
  workers = [];

  constructor(/** @type {Omit<Shared, "control">} */ shared) {
    this.shared = { ...shared, control: createControl(shared.threads) };
  }

  /** A page's policy may forbid a worker that is made from text, but allow the loader's file. */
  async hire(/** @type {Bundle} */ bundle, start = startHelper) {
    const { workers, shared } = this;
    try {
      while (workers.length < shared.threads - 1) workers.push(await start(bundle));
      await Promise.all(workers.map((worker, i) => worker.ask({ serve: shared, thread: i + 1 })));
    } catch (error) {
      for (const worker of workers.splice(0)) worker.stop();
      if (start === startWorker)
        throw new Error(`a worker did not start: ${Object(error).message}`);
      await this.hire(bundle, startWorker);
    }
  }

  dismiss() {
    stopServing(this.shared.control);
    for (const worker of this.workers.splice(0)) worker.stop();
  }
}

/** @returns {Promise<Engine>} */
export async function createEngine(
  /** @type {Bundle} */ bundle,
  /** @type {EngineOptions} */ options,
) {
  const { plan } = bundle.backends.wasm;
  let { threads, why } = await chooseThreads(plan, options.threads);
  const isRelaxed = await chooseRelaxed(plan, options);
  const memory = createMemory(plan.weightsAddress + plan.weightBytes, usualEnd(plan, threads));
  /** @type {Crew | undefined} */
  let crew;
  let isDisposed = false;
  const dispose = () => {
    isDisposed = true;
    crew?.dismiss();
  };

  const startCode = async (/** @type {Files} */ files) => {
    crew = new Crew({ module: await readCode(files, isRelaxed), memory, threads });
    await crew.hire(bundle).catch(({ message }) => {
      if (options.threads) throw new Error(`cannot use ${threads} threads: ${message}`);
      [threads, why] = [1, `since ${message}`];
    });
    return { ...(await instantiate({ ...crew.shared, threads })), module: crew.shared.module };
  };
  const block = new Uint8Array(memory.buffer, plan.weightsAddress);
  /** @type {ReturnType<typeof startCode> | undefined} */
  let code;
  let [{ instance, pool, module }] = await whileLoading(options.signal, (signal) => {
    const files = { ...options, plan, sources: options.sources.wasm, signal };
    code = startCode(files);
    return Promise.all([code, readWeights(files, block.set.bind(block), options.onProgress)]);
  }).catch((error) => {
    code?.then(dispose, dispose);
    throw error;
  });

  pool.begin(0, 0);
  for (const setup of exportsOf(instance, "setup")) setup(0, 0, plan.weightsAddress, 0, 0);
  pool.end();
  let segments = exportsOf(instance, "segment");

  /** A memory cannot grow past what it has reserved, so all moves to a larger one. */
  const move = async (/** @type {number} */ end) => {
    const next = new Crew({ module, memory: createMemory(end, 2 * end), threads });
    const started = await instantiate(next.shared);
    await next.hire(bundle);
    new Uint8Array(next.shared.memory.buffer).set(new Uint8Array(pool.memory.buffer));
    crew?.dismiss();
    [crew, pool, segments] = [next, started.pool, exportsOf(started.instance, "segment")];
    if (!isDisposed) return;
    next.dismiss();
    throw new Error("the model has been disposed");
  };
  const streams = new Streams(options.seed);
  /** @returns {Tensor[] | Promise<Tensor[]>} */
  const run = (
    /** @type {Tensor[]} */ inputs,
    /** @type {boolean} */ resets,
    /** @type {BigUint64Array | undefined} */ words = undefined,
  ) => {
    if (resets && !words) streams.reset();
    const draw = () => {
      words ??= streams.take();
      return words;
    };
    try {
      return runSegments(plan, segments, pool, draw, inputs, resets);
    } catch (error) {
      if (!(error instanceof Outgrown)) throw error;
      return move(error.end).then(() => run(inputs, resets, words));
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
    truncate: (length, resets) => truncateCaches(plan, frameIn(pool.memory, plan), length, resets),
    dispose,
  };
}
