// Checking what the caller gives against what the model takes.
/** @import { ElementType, Tensor, TensorLike } from "./api.js" */
/** @import { Port } from "./plan.js" */

export const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int2: Uint8Array,
  uint2: Uint8Array,
  int4: Uint8Array,
  uint4: Uint8Array,
  float4e2m1: Uint8Array,
  float6e2m3: Uint8Array,
  float6e3m2: Uint8Array,
  float8e4m3fn: Uint8Array,
  float8e4m3fnuz: Uint8Array,
  float8e5m2: Uint8Array,
  float8e5m2fnuz: Uint8Array,
  float8e8m0: Uint8Array,
};

/** @type {Partial<Record<ElementType, string>>} */
const OTHER_ARRAYS = { uint8: "Uint8ClampedArray", float16: "Float16Array" };

/** "Float32Array", also of one from another frame, or of a subclass such as Node's Buffer. */
export function kindOf(/** @type {unknown} */ value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

export function countOf(/** @type {readonly number[]} */ dims) {
  return dims.reduce((count, size) => count * size, 1);
}

export function bytesOf(/** @type {ArrayBufferView} */ view) {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** @returns {Tensor} */
export function copyToTensor(
  /** @type {ElementType} */ type,
  /** @type {Uint8Array} */ bytes,
  /** @type {ArrayLike<number>} */ dims,
) {
  return { type, data: new ARRAYS[type](new Uint8Array(bytes).buffer), dims: Array.from(dims) };
}

function listOf(/** @type {readonly unknown[]} */ items) {
  return `[${items.join(", ")}]`;
}

function checkType(
  /** @type {Port} */ port,
  /** @type {unknown} */ data,
  /** @type {unknown} */ type,
) {
  const expected = ARRAYS[port.type].name;
  const isRightArray = [expected, OTHER_ARRAYS[port.type]].includes(kindOf(data));
  if (isRightArray && (type ?? port.type) === port.type) return;
  const hint =
    !port.image && kindOf(data) === "Uint8ClampedArray"
      ? "; to pass pictures, compile the model with --image"
      : "";
  throw new TypeError(
    `input "${port.name}": expected ${port.type} in a ${expected}, ` +
      `but got ${type && type !== port.type ? type : kindOf(data)}${hint}`,
  );
}

function checkDims(/** @type {Port} */ port, /** @type {readonly number[]} */ dims) {
  const wrong = dims.findIndex(
    (size, axis) => !(Number.isInteger(size) && port.min[axis] <= size && size <= port.max[axis]),
  );
  if (wrong < 0 && dims.length === port.dims.length) return;
  const range =
    dims.length === port.dims.length && typeof port.dims[wrong] === "string"
      ? ` with ${port.dims[wrong]} from ${port.min[wrong]} to ${port.max[wrong]}`
      : "";
  throw new RangeError(
    `input "${port.name}": expected dims ${listOf(port.dims)}${range}, but got ${listOf(dims)}`,
  );
}

/** A checked copy, so that the caller may reuse its array while the run waits for its turn. */
export function takeTensor(/** @type {Port} */ port, /** @type {unknown} */ value) {
  const isBare = kindOf(value).endsWith("Array") || Object(value) !== value;
  const given = /** @type {TensorLike & { type?: unknown }} */ (isBare ? { data: value } : value);
  checkType(port, given.data, given.type);
  if (!given.dims && port.dims.some((size) => typeof size === "string"))
    throw new TypeError(
      `input "${port.name}": its shape ${listOf(port.dims)} varies, so give { data, dims }`,
    );
  const dims = Array.from(given.dims ?? port.dims, Number);
  checkDims(port, dims);
  if (given.data.length !== countOf(dims))
    throw new RangeError(
      `input "${port.name}": expected ${countOf(dims)} elements for dims ${listOf(dims)}, ` +
        `but got ${given.data.length}`,
    );
  return copyToTensor(port.type, bytesOf(given.data), dims);
}
