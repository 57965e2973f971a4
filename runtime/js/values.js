// Between the caller's values and the plain tensors at a model's ports; see ir/boundary.h.
/** @import { Tensor, TensorInfo } from "./api.js" */
/** @import { Port } from "./plan.js" */
/** @typedef {{ data: unknown, dims: readonly number[], type?: unknown }} Given */
import { ARRAYS, copyToTensor, countOf, kindOf, takeTensor } from "./tensors.js";

const NO_AXIS = -1;
/** @type {Record<string, "sequence" | "map">} */
const KINDS = { elements: "sequence", values: "map" };

/** The strings of one run. Each that the model lacks gets an index of its own, past the model's. */
export class RunStrings {
  /** @type {string[]} */
  unknown = [];
  /** @type {Map<string, number>} */
  unknownIndices = new Map();

  constructor(/** @type {string[]} */ texts, /** @type {Map<string, number>} */ indices) {
    this.texts = texts;
    this.indices = indices;
  }

  indexOf(/** @type {string} */ text) {
    let index = this.indices.get(text) ?? this.unknownIndices.get(text);
    if (index === undefined) {
      index = this.texts.length + this.unknown.push(text) - 1;
      this.unknownIndices.set(text, index);
    }
    return index;
  }

  textOf(/** @type {number} */ index) {
    return this.texts[index] ?? this.unknown[index - this.texts.length];
  }
}

/** The ports of each value. */
export function groupPorts(/** @type {Port[]} */ ports) {
  /** @type {Port[][]} */
  const values = [];
  for (const port of ports) {
    if (!port.part || KINDS[port.part]) values.push([]);
    values[values.length - 1].push(port);
  }
  return values;
}

export function isOptional(/** @type {Port[]} */ ports) {
  return ports[ports.length - 1].part === "presence";
}

function typeOf(/** @type {Port} */ port) {
  return /** @type {Tensor["type"]} */ (port.holdsStrings ? "string" : port.type);
}

/** @returns {TensorInfo} */
export function infoOf(/** @type {Port[]} */ ports) {
  const { dimsSlot, bytesSlot, rankSlot, part, holdsStrings, defaultBytes, ...info } = ports[0];
  return structuredClone({
    ...info,
    type: typeOf(ports[0]),
    ...(part && { kind: KINDS[part], dims: [], min: [], max: [] }),
    ...(part === "values" && { keyType: typeOf(ports[1]) }),
    ...(isOptional(ports) && { optional: true }),
  });
}

function refuseKind(
  /** @type {Port} */ port,
  /** @type {string} */ expected,
  /** @type {unknown} */ given,
) {
  return new TypeError(`input "${port.name}": expected ${expected}, but got ${kindOf(given)}`);
}

function takeElements(
  /** @type {Port} */ port,
  /** @type {unknown} */ value,
  /** @type {RunStrings} */ strings,
) {
  if (!port.holdsStrings) return takeTensor(port, value);
  const { data, dims } = Array.isArray(value) ? { data: value, dims: undefined } : Object(value);
  if (!Array.isArray(data)) throw refuseKind(port, "strings in an Array", data ?? value);
  const indices = Int32Array.from(data, (text) => {
    if (typeof text !== "string") throw refuseKind(port, "a string", text);
    return strings.indexOf(text);
  });
  return takeTensor(port, { data: indices, dims });
}

function takeSequence(
  /** @type {Port[]} */ [port, table],
  /** @type {unknown} */ value,
  /** @type {RunStrings} */ strings,
) {
  if (!Array.isArray(value)) throw refuseKind(port, "an Array of tensors", value);
  const width = table.max[1];
  const shapes = new BigInt64Array(value.length * width).fill(BigInt(NO_AXIS));
  const tensors = value.map((/** @type {Given} */ given, i) => {
    if (!given?.dims) throw refuseKind(port, "{ data, dims } for each tensor", given);
    const dims = Array.from(given.dims);
    if (dims.length > width)
      throw new RangeError(`input "${port.name}": expected tensors of rank ${width} at most`);
    const tensor = takeElements(
      { ...port, dims, min: dims.map(() => 0), max: dims },
      given,
      strings,
    );
    shapes.set(dims.map(BigInt), i * width);
    return tensor;
  });
  const count = tensors.reduce((sum, { data }) => sum + data.length, 0);
  const data = new ARRAYS[port.type](count);
  let start = 0;
  for (const tensor of tensors) {
    /** @type {Uint8Array} */ (data).set(/** @type {Uint8Array} */ (tensor.data), start);
    start += tensor.data.length;
  }
  return [
    takeTensor(port, { data, dims: [count] }),
    takeTensor(table, { data: shapes, dims: [value.length, width] }),
  ];
}

function takeMap(
  /** @type {Port[]} */ ports,
  /** @type {unknown} */ value,
  /** @type {RunStrings} */ strings,
) {
  if (!["Map", "Object"].includes(kindOf(value))) throw refuseKind(ports[0], "a Map", value);
  const map = /** @type {Map<unknown, unknown>} */ (value);
  const entries = kindOf(value) === "Map" ? [...map] : Object.entries(map);
  return [1, 0].map((side, i) => {
    const port = ports[i];
    const items = entries.map((entry) => entry[side]);
    if (port.holdsStrings)
      return takeElements(port, { data: items, dims: [items.length] }, strings);
    const data = new ARRAYS[port.type](items.length);
    for (const [j, item] of items.entries()) {
      // The keys of an object are strings, even if they stand for integers.
      const isInteger = !side && /^-?\d+$/.test(`${item}`);
      if (!isInteger && (!side || !["number", "bigint"].includes(typeof item)))
        throw refuseKind(ports[0], side ? "a number" : "an integer as a key", item);
      data[j] = (port.type.endsWith("int64") ? BigInt : Number)(/** @type {number} */ (item));
    }
    return takeTensor(port, { data, dims: [items.length] });
  });
}

/** Its default or else zeros, in the least shape. */
function usualTensor(/** @type {Port} */ { type, min, defaultBytes }) {
  const bytes = new Uint8Array(countOf(min) * ARRAYS[type].BYTES_PER_ELEMENT);
  bytes.set(defaultBytes ?? []);
  return copyToTensor(type, bytes, min);
}

/** A checked tensor for each of a value's ports. @returns {Tensor[]} */
export function takeValue(
  /** @type {Port[]} */ ports,
  /** @type {unknown} */ value,
  /** @type {RunStrings} */ strings,
) {
  const [port] = ports;
  if ((value ?? null) === null && (isOptional(ports) || port.defaultBytes))
    return ports.map(usualTensor);
  const tensors = !port.part
    ? [takeElements(port, value, strings)]
    : (port.part === "elements" ? takeSequence : takeMap)(ports, value, strings);
  return isOptional(ports) ? [...tensors, copyToTensor("bool", Uint8Array.of(1), [])] : tensors;
}

function splitSequence(/** @type {Given} */ elements, /** @type {Given} */ table) {
  const [length, width] = table.dims;
  const extents = Array.from(/** @type {BigInt64Array} */ (table.data), Number);
  let end = 0;
  return Array.from({ length }, (_, i) => {
    const dims = extents.slice(i * width, (i + 1) * width).filter((size) => size !== NO_AXIS);
    end += countOf(dims);
    const data = /** @type {unknown[]} */ (elements.data).slice(end - countOf(dims), end);
    return { type: elements.type, data, dims };
  });
}

/** The value that the tensors at its ports make. */
export function giveValue(
  /** @type {Port[]} */ ports,
  /** @type {Tensor[]} */ tensors,
  /** @type {RunStrings} */ strings,
) {
  if (isOptional(ports) && !tensors[ports.length - 1].data[0]) return null;
  const [first, second] = tensors.map((tensor, i) => {
    if (!ports[i].holdsStrings) return tensor;
    const data = Array.from(/** @type {Int32Array} */ (tensor.data), strings.textOf, strings);
    return { type: "string", data, dims: tensor.dims };
  });
  if (!ports[0].part) return first;
  if (ports[0].part === "elements") return splitSequence(first, second);
  return new Map(Array.from(first.data.keys(), (i) => [second.data[i], first.data[i]]));
}
