// Answers a request of cli/run/wire.h with a bundle, in Node or in a page.
/** @import { ModelOf, Tensor } from "../api.js" */
/** @import { Ports } from "../plan.js" */
/** @typedef {{ calls: number, nanoseconds: number }} LaunchTime */
/**
 * @typedef {object} Host
 * @property {(threads: number, launchCount: number, isTimed: boolean) => Promise<ModelOf<object, Record<string, Tensor>>>} load
 * @property {() => false | undefined | Promise<LaunchTime[]>} afterRun Gives its profile, if any
 * @property {() => [name: string, kind: string]} [describeGpu]
 */

/** Of enum onnxcc_status. */
const [OK, ERROR_SHAPE, ERROR_MEMORY, ERROR_DEVICE] = [0, 1, 7, 10];
/** As in cli/run/timing.h. */
const [RUNS_NONE, RUNS_FOR_A_SECOND, FEWEST_RUNS, MOST_RUNS] = [0, -1, 3, 100000];
const WIRE_ALIGNMENT = 64;
/**
 * By enum onnxcc_type.
 * @type {Record<number, [string, new (bytes: ArrayBuffer) => ArrayBufferView]>}
 */
const TYPES = {
  1: ["float32", Float32Array],
  2: ["uint8", Uint8Array],
  3: ["int8", Int8Array],
  4: ["uint16", Uint16Array],
  5: ["int16", Int16Array],
  6: ["int32", Int32Array],
  7: ["int64", BigInt64Array],
  8: ["int32", Int32Array], // A string is its index.
  9: ["bool", Uint8Array],
  10: ["float16", Uint16Array],
  11: ["float64", Float64Array],
  12: ["uint32", Uint32Array],
  13: ["uint64", BigUint64Array],
  16: ["bfloat16", Uint16Array],
  17: ["float8e4m3fn", Uint8Array],
  18: ["float8e4m3fnuz", Uint8Array],
  19: ["float8e5m2", Uint8Array],
  20: ["float8e5m2fnuz", Uint8Array],
  21: ["uint4", Uint8Array],
  22: ["int4", Uint8Array],
  23: ["float4e2m1", Uint8Array],
  24: ["float8e8m0", Uint8Array],
  25: ["uint2", Uint8Array],
  26: ["int2", Uint8Array],
  27: ["float6e2m3", Uint8Array],
  28: ["float6e3m2", Uint8Array],
};

function readerOf(/** @type {Uint8Array} */ file) {
  const view = new DataView(file.buffer, file.byteOffset);
  let offset = 0;
  const integer = () => {
    offset += 8;
    return Number(view.getBigInt64(offset - 8, true));
  };
  const bytes = () => {
    const size = integer();
    offset += (-offset & (WIRE_ALIGNMENT - 1)) + size;
    return new Uint8Array(file.subarray(offset - size, offset)).buffer;
  };
  return { integer, bytes };
}

function integers(/** @type {number[]} */ values) {
  return BigInt64Array.from(values, BigInt);
}

/** A number is an integer, and a view is bytes. */
function writeReply(/** @type {(number | string | ArrayBufferView)[]} */ fields) {
  /** @type {[number, Uint8Array][]} */
  const pieces = [];
  let end = 0;
  const put = (/** @type {ArrayBufferView} */ view) => {
    pieces.push([end, new Uint8Array(view.buffer, view.byteOffset, view.byteLength)]);
    end += view.byteLength;
  };
  for (const field of fields) {
    const value = typeof field === "string" ? new TextEncoder().encode(`${field}\0`) : field;
    put(integers([typeof value === "number" ? value : value.byteLength]));
    if (typeof value === "number") continue;
    end += -end & (WIRE_ALIGNMENT - 1);
    put(value);
  }
  const reply = new Uint8Array(end);
  for (const [offset, bytes] of pieces) reply.set(bytes, offset);
  return reply;
}

function quantile(/** @type {number[]} */ values, /** @type {number} */ part) {
  return Float64Array.from(values).sort()[Math.floor(part * values.length)] ?? 0;
}

/** Gives a Timing of cli/run/timing.h. `run` gives its own nanoseconds. */
async function timeRuns(/** @type {number} */ runs, /** @type {() => Promise<number>} */ run) {
  const first = await run();
  /** @type {number[]} */
  const times = [];
  for (let elapsed = 0; ; elapsed += times[times.length - 1]) {
    const isFull = times.length >= MOST_RUNS || (times.length >= FEWEST_RUNS && elapsed >= 1e9);
    if (runs === RUNS_FOR_A_SECOND ? isFull : times.length >= runs) break;
    times.push(await run());
  }
  return integers([times.length, first, ...[0, 0.5, 0.9].map((part) => quantile(times, part))]);
}

function medianProfile(/** @type {LaunchTime[][]} */ profiles, /** @type {number} */ launchCount) {
  const medians = Array.from({ length: launchCount }, (_, launch) => {
    const times = profiles.map((profile) => profile[launch]?.nanoseconds ?? 0);
    return [profiles[0]?.[launch]?.calls ?? 0, quantile(times, 0.5)];
  });
  return integers(medians.flat());
}

async function runJob(/** @type {Uint8Array} */ request, /** @type {Host} */ host) {
  const take = readerOf(request);
  const [threads, runs] = [take.integer(), take.integer()];
  // The request ends with it, after inputs that only the model can count.
  const launchCount = readerOf(request.subarray(-8)).integer();
  const model = await host.load(threads, launchCount, runs !== RUNS_NONE);
  /** @type {Ports} */
  const ports = Reflect.get(model, Symbol.for("onnxcc.ports"));
  const inputs = ports.inputs.map(() => {
    const [type, Elements] = TYPES[take.integer()];
    const dims = Array.from(new BigInt64Array(take.bytes()), Number);
    return { type, dims, data: new Elements(take.bytes()) };
  });
  /** @type {Tensor[]} */
  let outputs = [];
  /** @type {LaunchTime[][]} */
  const profiles = [];
  const timing = await timeRuns(runs, async () => {
    const start = performance.now();
    outputs = await ports.run(inputs);
    const nanoseconds = Math.ceil((performance.now() - start) * 1e6);
    const profile = await host.afterRun();
    if (profile) profiles.push(profile);
    return nanoseconds;
  });
  return [
    model.threads,
    timing,
    ...outputs.flatMap(({ dims, data }) => [0, integers(dims), data]),
    ...(host.describeGpu?.() ?? ["", ""]),
    // The first run is cold.
    medianProfile(profiles.slice(1), launchCount),
  ];
}

function statusOf(/** @type {Error} */ error) {
  if (error instanceof RangeError && /^(cannot use WebGPU: )?out of memory/.test(error.message))
    return ERROR_MEMORY;
  return error instanceof RangeError || error instanceof TypeError ? ERROR_SHAPE : ERROR_DEVICE;
}

export async function answerRequest(/** @type {Uint8Array} */ request, /** @type {Host} */ host) {
  try {
    return writeReply([OK, "", ...(await runJob(request, host))]);
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    return writeReply([statusOf(/** @type {Error} */ (error)), message]);
  }
}
