// Runs a bundle in Node for `--on wasm`, as onnxcc-runner runs a library: see cli/wire.h.
//     node runner.mjs REPLY REQUEST        with model.mjs beside it
/** @import { ModelOf, Tensor } from "./api.js" */
import { readFileSync, writeFileSync } from "node:fs";

/** Of enum onnxcc_status. */
const [OK, ERROR_SHAPE, ERROR_MEMORY] = [0, 1, 7];
/** As in cli/timing.h and cli/timing.c. */
const [RUNS_FOR_A_SECOND, FEWEST_RUNS, MOST_RUNS] = [-1, 3, 100000];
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

const [replyPath, requestPath] = process.argv.slice(2);
const request = readFileSync(requestPath);
let offset = 0;

function takeInteger() {
  offset += 8;
  return Number(request.readBigInt64LE(offset - 8));
}

function takeBytes() {
  const size = takeInteger();
  offset += (-offset & (WIRE_ALIGNMENT - 1)) + size;
  return new Uint8Array(request.subarray(offset - size, offset)).buffer;
}

/** @type {Uint8Array[]} */
const reply = [];
let replyBytes = 0;

function put(/** @type {ArrayBufferView} */ view) {
  reply.push(new Uint8Array(view.buffer, view.byteOffset, view.byteLength));
  replyBytes += view.byteLength;
}

function integers(/** @type {number[]} */ values) {
  return BigInt64Array.from(values, BigInt);
}

function putBytes(/** @type {ArrayBufferView} */ view) {
  put(integers([view.byteLength]));
  put(new Uint8Array(-replyBytes & (WIRE_ALIGNMENT - 1)));
  put(view);
}

function putStatus(/** @type {number} */ status, /** @type {string} */ message) {
  put(integers([status]));
  putBytes(Buffer.from(`${message}\0`));
}

async function timed(/** @type {() => Promise<unknown>} */ work) {
  const start = process.hrtime.bigint();
  await work();
  return Number(process.hrtime.bigint() - start);
}

/** A Timing of cli/timing.h. */
async function timeRuns(/** @type {number} */ runs, /** @type {() => Promise<unknown>} */ run) {
  const first = await timed(run);
  /** @type {number[]} */
  const times = [];
  const command = process.ppid;
  for (let elapsed = 0; ; elapsed += times[times.length - 1]) {
    const isFull = times.length >= MOST_RUNS || (times.length >= FEWEST_RUNS && elapsed >= 1e9);
    if (runs === RUNS_FOR_A_SECOND ? isFull : times.length >= runs) break;
    // A long benchmark must not go on after the command has been killed.
    if (process.ppid !== command) process.exit(1);
    times.push(await timed(run));
  }
  times.sort((a, b) => a - b);
  const quantiles = [0, 0.5, 0.9].map((part) => times[Math.floor(part * times.length)] ?? 0);
  return integers([times.length, first, ...quantiles]);
}

async function serve() {
  const [threads, runs] = [takeInteger(), takeInteger()];
  const { load } = await import(new URL("model.mjs", import.meta.url).href);
  /** @type {ModelOf<object, Record<string, Tensor>>} */
  const model = await load({ threads: threads || undefined });
  const inputs = model.inputs.map(({ name }) => {
    const [type, Elements] = TYPES[takeInteger()];
    const dims = Array.from(new BigInt64Array(takeBytes()), Number);
    return [name, { type, dims, data: new Elements(takeBytes()) }];
  });
  /** @type {Record<string, Tensor>} */
  let outputs = {};
  const timing = await timeRuns(runs, async () => {
    outputs = await model.run(Object.fromEntries(inputs), { raw: true });
  });
  putStatus(OK, "");
  put(integers([model.threads]));
  putBytes(timing);
  for (const { name } of model.outputs) {
    put(integers([0]));
    putBytes(integers(outputs[name].dims));
    putBytes(outputs[name].data);
  }
  // No GPU, of no kind, and no profile.
  for (const bytes of ["\0", "\0", ""]) putBytes(Buffer.from(bytes));
}

try {
  await serve();
} catch (error) {
  if (!(error instanceof RangeError || error instanceof TypeError)) throw error;
  putStatus(error.message.startsWith("out of memory") ? ERROR_MEMORY : ERROR_SHAPE, error.message);
}
writeFileSync(replyPath, Buffer.concat(reply));
