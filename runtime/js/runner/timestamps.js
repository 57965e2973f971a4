// `bench --profile` on WebGPU. It stands between the loader and the device, so that no loader has
// to carry it. Only a pass has timestamps, so each dispatch gets one of its own.
/** @import { LaunchTime } from "./job.js" */

/** The most that a query set holds. */
const QUERIES = 4096;

/** Returns a function that gives the times of the dispatches since it was last called. */
export function timeLaunches(/** @type {GPUDevice} */ device) {
  /** @type {{ launch: number, calls: number }[]} */
  const launches = [];
  /** @type {GPUQuerySet[]} */
  const sets = [];
  const createEncoder = device.createCommandEncoder.bind(device);

  function nextQueries(/** @type {number} */ launch, /** @type {number} */ calls) {
    const query = 2 * (launches.push({ launch, calls }) - 1);
    const [set, first] = [Math.floor(query / QUERIES), query % QUERIES];
    sets[set] ??= device.createQuerySet({ type: "timestamp", count: QUERIES });
    return {
      querySet: sets[set],
      beginningOfPassWriteIndex: first,
      endOfPassWriteIndex: first + 1,
    };
  }

  /** Has the methods that webgpu/batch.js calls, which labels each group 0 "launch N". */
  function splitPass(/** @type {GPUCommandEncoder["beginComputePass"]} */ begin) {
    /** @type {GPUComputePipeline} */
    let pipeline;
    /** @type {[GPUBindGroup, number[]][]} */
    const groups = [];
    let isContinued = false;
    return {
      insertDebugMarker() {
        isContinued = true;
      },
      setPipeline(/** @type {GPUComputePipeline} */ next) {
        pipeline = next;
      },
      /** @type {(index: number, group: GPUBindGroup, offsets?: number[]) => void} */
      setBindGroup(index, group, offsets = []) {
        groups[index] = [group, offsets];
      },
      dispatchWorkgroups(/** @type {number} */ x) {
        const launch = Number(groups[0][0].label.replace("launch ", ""));
        const pass = begin({ timestampWrites: nextQueries(launch, isContinued ? 0 : 1) });
        isContinued = false;
        pass.setPipeline(pipeline);
        for (const [index, group] of groups.entries()) pass.setBindGroup(index, ...group);
        pass.dispatchWorkgroups(x);
        pass.end();
      },
      end() {},
    };
  }

  device.createCommandEncoder = () => {
    const encoder = createEncoder();
    const begin = encoder.beginComputePass.bind(encoder);
    return Object.assign(encoder, { beginComputePass: () => splitPass(begin) });
  };

  return async () => {
    const { QUERY_RESOLVE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    const size = 8 * QUERIES * sets.length;
    const resolved = device.createBuffer({ size, usage: QUERY_RESOLVE | COPY_SRC });
    const copy = device.createBuffer({ size, usage: COPY_DST | MAP_READ });
    const encoder = createEncoder();
    for (const [i, set] of sets.entries())
      encoder.resolveQuerySet(set, 0, QUERIES, resolved, 8 * QUERIES * i);
    encoder.copyBufferToBuffer(resolved, 0, copy, 0, size);
    device.queue.submit([encoder.finish()]);
    await copy.mapAsync(GPUMapMode.READ);
    const stamps = new BigInt64Array(copy.getMappedRange());
    /** @type {LaunchTime[]} */
    const times = [];
    for (const [i, { launch, calls }] of launches.splice(0).entries()) {
      times[launch] ??= { calls: 0, nanoseconds: 0 };
      times[launch].calls += calls;
      times[launch].nanoseconds += Math.max(Number(stamps[2 * i + 1] - stamps[2 * i]), 0);
    }
    for (const buffer of [resolved, copy]) buffer.destroy();
    return times;
  };
}
