// The host of ir/kernel/program.h for a GPU. Launches only join the batch, which is submitted when the host
// needs something back.
/** @import { Tensor } from "../api.js" */
/** @import { Dispatches, Exported, Plan } from "../plan.js" */
/** @import { createPipelines, Read } from "./batch.js" */
import { beginFrame, dimsOf, failureOf } from "../engine.js";
import { exportsOf } from "../helper.js";
import { Streams } from "../streams.js";
import { ARRAYS, bytesOf } from "../tensors.js";
import { Batch } from "./batch.js";
import { Region } from "./buffers.js";
import { guarded } from "./device.js";

/** RegionKind of ir/kernel/kernel.h. */
const [REGION_INPUT, REGION_OUTPUT, REGION_WEIGHTS, REGION_WORKSPACE, REGION_STREAM] = [
  0, 1, 2, 3, 4,
];
/** Ends a segment that needs a value from the GPU. */
const NOT_FETCHED = Symbol();

export class Executor {
  /** @type {Tensor[]} */
  inputs = [];
  /** @type {Exported[]} */
  segments = [];
  /**
   * What the current segment has fetched from the GPU, in order.
   * @type {bigint[]}
   */
  fetched = [];
  fetchCount = 0;
  /** @type {Read[]} */
  wanted = [];

  /**
   * @param {GPUDevice} device
   * @param {Plan} plan
   * @param {Dispatches} dispatches
   * @param {Awaited<ReturnType<typeof createPipelines>>} pipelines
   * @param {Required<GPUBufferBinding>[]} weights
   * @param {number | bigint | undefined} seed
   */
  constructor(device, plan, dispatches, pipelines, weights, seed) {
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const regionFor = (/** @type {string} */ what) => new Region(device, what, usage);
    this.hasLostStates = false;
    this.device = device;
    this.plan = plan;
    this.arenaSlots = dispatches.arenaSlots;
    this.weights = weights;
    this.streams = new Streams(seed);
    /** @type {Record<number, Region[]>} */
    this.regions = {
      [REGION_INPUT]: plan.inputs.map(({ name }) => regionFor(`input "${name}"`)),
      [REGION_OUTPUT]: plan.outputs.map(({ name }) => regionFor(`output "${name}"`)),
      [REGION_WORKSPACE]: this.arenaSlots.map(() => regionFor("a tensor inside the model")),
      [REGION_STREAM]: [regionFor("the stream")],
    };
    this.batch = new Batch(device, dispatches.launches, pipelines, (region) => this.find(region));
    // The frame takes the place of the weights.
    const pages = Math.ceil((plan.weightsAddress + 4 * plan.frameSlots) / 2 ** 16);
    this.memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    this.frame = new Int32Array(this.memory.buffer, plan.weightsAddress, plan.frameSlots);
  }

  async instantiate(/** @type {BufferSource} */ code) {
    const words = new Int32Array(this.memory.buffer);
    const env = {
      memory: this.memory,
      /** @type {(launch: number, groups: number, work: number) => void} */
      dispatch: (launch, groups, work) => this.batch.add(launch, groups, work, words),
      fetch: this.fetch.bind(this),
    };
    this.segments = exportsOf((await WebAssembly.instantiate(code, { env })).instance, "segment");
  }

  find(/** @type {[number, number]} */ [kind, number]) {
    if (kind === REGION_WEIGHTS) return this.weights[number];
    return { buffer: this.regions[kind][number].reserve(0), offset: 0 };
  }

  fetch(/** @type {number} */ kind, /** @type {number} */ number, /** @type {number} */ at) {
    if (kind === REGION_INPUT)
      return new BigInt64Array(bytesOf(this.inputs[number].data).slice(at, at + 8).buffer)[0];
    if (this.fetchCount < this.fetched.length) return this.fetched[this.fetchCount++];
    const { buffer, offset } = this.find([kind, number]);
    this.wanted = [{ buffer, offset: offset + at, bytes: 8 }];
    throw NOT_FETCHED;
  }

  fail(/** @type {number} */ status) {
    this.ownFailure = failureOf(this.plan, status, this.frame);
    throw this.ownFailure;
  }

  async flush(/** @type {Read[]} */ reads) {
    const { status, results } = await this.batch.submit(reads);
    if (status) this.fail(status);
    return results;
  }

  /** WebAssembly cannot await, so a segment starts again after each value that it has to wait for. */
  async callSegment(/** @type {number} */ number) {
    const before = this.frame.slice();
    for (this.fetched = []; ; this.frame.set(before)) {
      try {
        this.fetchCount = 0;
        return this.segments[number](this.plan.weightsAddress, 0, 0, 0, 0);
      } catch (error) {
        if (error !== NOT_FETCHED) throw error;
      }
      const [bytes] = await this.flush(this.wanted);
      this.fetched.push(new BigInt64Array(bytes)[0]);
    }
  }

  /** Gives the outputs and the arenas the sizes that the frame now asks for. */
  provideRegions(/** @type {boolean} */ isFirst) {
    const outputSlots = this.plan.outputs.map((port) => port.bytesSlot);
    const slots = [...outputSlots, ...this.arenaSlots];
    const regions = [...this.regions[REGION_OUTPUT], ...this.regions[REGION_WORKSPACE]];
    return guarded(this.device, () => {
      for (const [i, region] of regions.entries())
        region.reserve(this.frame[slots[i]] >>> 0, !isFirst || this.plan.keptSlots > 0);
      for (const [i, { data }] of isFirst ? this.inputs.entries() : [])
        this.regions[REGION_INPUT][i].upload(data);
      if (isFirst && this.plan.draws) this.regions[REGION_STREAM][0].upload(this.streams.take());
    });
  }

  /** @returns {Promise<Tensor[]>} */
  async run(/** @type {Tensor[]} */ inputs, /** @type {boolean} */ resets) {
    const { plan, frame, batch } = this;
    this.inputs = inputs;
    this.hasLostStates &&= !resets;
    if (this.hasLostStates)
      throw new Error("the model's states went with its memory after a failure; call reset()");
    beginFrame(plan, frame, inputs, resets);
    if (resets) this.streams.reset();
    for (let number = 0, isFirst = true; isFirst || number; ) {
      const next = await this.callSegment(number);
      const hasSized = number % 2 === 0;
      // A kernel's failure comes before what it leads to, and no region may move under a batch.
      if ((hasSized || next > 0) && batch.steps.length) await this.flush([]);
      if (next > 0) this.fail(next);
      if (hasSized && next % 2) {
        await this.provideRegions(isFirst);
        isFirst = false;
      }
      number = -next;
    }
    const results = await this.flush(
      plan.outputs.map((port, i) => ({
        ...this.find([REGION_OUTPUT, i]),
        bytes: frame[port.bytesSlot],
      })),
    );
    return plan.outputs.map((port, i) => ({
      type: port.type,
      data: new ARRAYS[port.type](results[i]),
      dims: Array.from(dimsOf(port, frame)),
    }));
  }

  /** The next run makes them anew. */
  releaseBuffers() {
    this.hasLostStates = this.plan.keptSlots > 0;
    for (const region of Object.values(this.regions).flat()) region.release();
    this.batch.release();
  }
}
