// Pipelines, and the launches that wait to be submitted together.
/** @import { Dispatches } from "../plan.js" */
/** @typedef {{ buffer: GPUBuffer, offset?: number, bytes: number }} Read */
import { Region, roundUp } from "./buffers.js";
import { guarded } from "./device.js";

/** As in runtime/abi.h. */
const SUBMISSION_WORK = 1 << 22;
/** The most that a device may ask for between the offsets of a uniform buffer. */
const ARGUMENT_ALIGNMENT = 256;

/** Bindings are as in codegen/shader/shader.h. */
export async function createPipelines(
  /** @type {GPUDevice} */ device,
  /** @type {Dispatches["shaders"]} */ shaders,
) {
  const layoutOf = (/** @type {GPUBufferBindingLayout[]} */ buffers) =>
    device.createBindGroupLayout({
      entries: buffers.map((buffer, binding) => ({
        binding,
        visibility: GPUShaderStage.COMPUTE,
        buffer,
      })),
    });
  const argumentLayout = layoutOf([{ type: "uniform", hasDynamicOffset: true }]);
  const creating = shaders.map(async ({ name, code, writes, hasStatus, parameters }) => {
    const accesses = hasStatus ? [...writes, true] : writes;
    const layout = layoutOf(
      accesses.map((isWritten) => ({ type: isWritten ? "storage" : "read-only-storage" })),
    );
    const pipeline = await device.createComputePipelineAsync({
      label: name,
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout, argumentLayout] }),
      compute: { module: device.createShaderModule({ label: name, code }), entryPoint: "main" },
    });
    return { pipeline, layout, hasStatus, parameters };
  });
  return { argumentLayout, kernels: await Promise.all(creating) };
}

export class Batch {
  /** @type {{ launch: number, groups: number, work: number, values: Int32Array }[]} */
  steps = [];
  /**
   * By launch, with the buffers that each was made for.
   * @type {{ buffers: GPUBuffer[], group: GPUBindGroup }[]}
   */
  bound = [];
  /** @type {Region[]} */
  staging = [];

  /**
   * @param {GPUDevice} device
   * @param {Dispatches["launches"]} launches
   * @param {Awaited<ReturnType<typeof createPipelines>>} pipelines
   * @param {(region: [kind: number, number: number]) => GPUBufferBinding} find
   */
  constructor(device, launches, { argumentLayout, kernels }, find) {
    const { STORAGE, UNIFORM, COPY_SRC, COPY_DST } = GPUBufferUsage;
    this.device = device;
    this.launches = launches;
    this.argumentLayout = argumentLayout;
    this.kernels = kernels;
    this.find = find;
    this.status = new Region(device, "the status", STORAGE | COPY_SRC | COPY_DST);
    this.arguments = new Region(device, "the list of launches", UNIFORM | COPY_DST);
    const most = kernels.reduce((count, kernel) => Math.max(count, kernel.parameters), 1);
    this.argumentBytes = roundUp(4 * most, ARGUMENT_ALIGNMENT);
  }

  kernelOf(/** @type {number} */ launch) {
    return this.kernels[this.launches[launch].shader];
  }

  /** @type {(launch: number, groups: number, work: number, words: Int32Array) => void} */
  add(launch, groups, work, words) {
    const values = words.slice(0, this.kernelOf(launch).parameters);
    this.steps.push({ launch, groups, work, values });
  }

  bind(/** @type {number} */ launch) {
    const { layout, hasStatus } = this.kernelOf(launch);
    const resources = this.launches[launch].regions.map(this.find);
    if (hasStatus) resources.push({ buffer: this.status.reserve(4) });
    const buffers = resources.map((resource) => resource.buffer);
    if (!this.bound[launch]?.buffers.every((buffer, i) => buffer === buffers[i])) {
      const entries = resources.map((resource, binding) => ({ binding, resource }));
      const group = this.device.createBindGroup({ label: `launch ${launch}`, layout, entries });
      this.bound[launch] = { buffers, group };
    }
    return this.bound[launch].group;
  }

  /** Gives the offset of each step's arguments. Steps with equal ones share them. */
  uploadArguments() {
    /** @type {Map<string, number>} */
    const known = new Map();
    const offsets = this.steps.map(({ values }) => {
      if (!known.has(`${values}`)) known.set(`${values}`, known.size * this.argumentBytes);
      return known.get(`${values}`) ?? 0;
    });
    const words = new Int32Array((known.size * this.argumentBytes) / 4);
    for (const [i, { values }] of this.steps.entries()) words.set(values, offsets[i] / 4);
    this.arguments.upload(words);
    return offsets;
  }

  /** Submits as it goes, to stay clear of the watchdog. Gives the encoder that has the rest. */
  encode(/** @type {GPUCommandEncoder} */ encoder) {
    const offsets = this.uploadArguments();
    const resource = { buffer: this.arguments.reserve(0), size: this.argumentBytes };
    const argumentGroup = this.device.createBindGroup({
      layout: this.argumentLayout,
      entries: [{ binding: 0, resource }],
    });
    let pass = encoder.beginComputePass();
    let room = SUBMISSION_WORK;
    for (const [i, { launch, groups, work, values }] of this.steps.entries()) {
      if (i && work > room) {
        pass.end();
        this.device.queue.submit([encoder.finish()]);
        encoder = this.device.createCommandEncoder();
        pass = encoder.beginComputePass();
        room = SUBMISSION_WORK;
      }
      room -= work;
      if (values[0]) pass.insertDebugMarker("continued");
      pass.setPipeline(this.kernelOf(launch).pipeline);
      pass.setBindGroup(0, this.bind(launch));
      pass.setBindGroup(1, argumentGroup, [offsets[i]]);
      pass.dispatchWorkgroups(groups);
    }
    pass.end();
    this.steps = [];
    return encoder;
  }

  /** The ranges come back end to end in one buffer, or in several if they are large. */
  stage(/** @type {GPUCommandEncoder} */ encoder, /** @type {Read[]} */ reads) {
    const { device } = this;
    const most = Math.min(device.limits.maxStorageBufferBindingSize, device.limits.maxBufferSize);
    const sizes = [0];
    const places = reads.map(({ bytes }) => {
      if (sizes[sizes.length - 1] + bytes > most) sizes.push(0);
      const [part, start] = [sizes.length - 1, sizes[sizes.length - 1]];
      sizes[part] += roundUp(bytes, 4);
      return { part, start };
    });
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const buffers = sizes.map((size, i) => {
      this.staging[i] ??= new Region(device, "a copy of the outputs", usage);
      return this.staging[i].reserve(size);
    });
    for (const [i, { buffer, offset = 0, bytes }] of reads.entries()) {
      const { part, start } = places[i];
      encoder.copyBufferToBuffer(buffer, offset, buffers[part], start, roundUp(bytes, 4));
    }
    return async () => {
      await Promise.all(buffers.map((buffer, i) => buffer.mapAsync(GPUMapMode.READ, 0, sizes[i])));
      const mapped = buffers.map((buffer, i) => buffer.getMappedRange(0, sizes[i]));
      const copies = places.map(({ part, start }, i) =>
        mapped[part].slice(start, start + reads[i].bytes),
      );
      for (const buffer of buffers) buffer.unmap();
      return copies;
    };
  }

  /** Runs the steps. Gives the least status with which a kernel failed, or 0, and the bytes. */
  async submit(/** @type {Read[]} */ reads) {
    const [word, ...results] = await guarded(this.device, () => {
      let encoder = this.device.createCommandEncoder();
      const status = this.status.reserve(4);
      encoder.clearBuffer(status);
      if (this.steps.length) encoder = this.encode(encoder);
      const collect = this.stage(encoder, [{ buffer: status, bytes: 4 }, ...reads]);
      this.device.queue.submit([encoder.finish()]);
      return collect();
    });
    const [inverted] = new Int32Array(word);
    return { status: inverted && ~inverted, results };
  }

  release() {
    for (const region of [this.status, this.arguments, ...this.staging]) region.release();
    this.steps = [];
    this.bound = [];
  }
}
