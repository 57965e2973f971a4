// What a model's tensors probably are, by their shapes and its metadata.
/** @import { Metadata, TensorInfo } from "../api.js" */
/** @typedef {{ mean: number[], std: number[] }} Scaling */

/** The model sees (pixel / 255 - mean) / std. @type {Record<string, Scaling>} */
export const SCALINGS = {
  "0 to 1": { mean: [0], std: [1] },
  ImageNet: { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] },
  "-1 to 1": { mean: [0.5], std: [0.5] },
  "0 to 255": { mean: [0], std: [1 / 255] },
};
const LEAST_SIDE = 8;

/** The axes of a picture's channels and height, which the width follows; or nothing. */
export function pictureAxes(/** @type {readonly (number | string)[]} */ dims) {
  const first = dims.length - 3;
  const isSide = (/** @type {number} */ axis) => !(Number(dims[axis]) < LEAST_SIDE);
  const isChannels = (/** @type {number} */ axis) => dims[axis] === 1 || dims[axis] === 3;
  if (first !== 0 && first !== 1) return undefined;
  if (isChannels(first) && isSide(first + 1) && isSide(first + 2))
    return { channels: first, height: first + 1 };
  const isLast = isChannels(first + 2) && isSide(first) && isSide(first + 1);
  return isLast ? { channels: first + 2, height: first } : undefined;
}

export function takesPicture(/** @type {TensorInfo} */ { image, kind, type, dims }) {
  return !!image || (!kind && /^(float32|float64|u?int8)$/.test(type) && !!pictureAxes(dims));
}

/** A waveform is long or open along its last axis, and may be 1 along the others. */
export function takesSound(/** @type {TensorInfo} */ { kind, type, min, max }) {
  const isLong = (max.at(-1) ?? 0) >= 256 && min.slice(0, -1).every((size) => size <= 1);
  return !kind && type === "float32" && min.length <= 3 && isLong;
}

/** JSON, a list or a dictionary as Python prints it, or lines, or a list with commas. */
function parseList(/** @type {string} */ text) {
  try {
    const parsed = JSON.parse(text);
    if (Object(parsed) === parsed) return Object.values(parsed).map(String);
  } catch {}
  const quoted = [...text.matchAll(/'((?:\\.|[^'\\])*)'|"((?:\\.|[^"\\])*)"/g)];
  if (/^\s*[[{(]/.test(text) && quoted.length)
    return quoted.map((found) => (found[1] ?? found[2]).replace(/\\(.)/g, "$1"));
  const bare = text.trim().replace(/^[[(]|[\])]$/g, "");
  return bare.split(bare.includes("\n") ? "\n" : ",").map((item) => item.trim());
}

function listsIn(/** @type {Metadata} */ { properties }, /** @type {RegExp} */ key) {
  return Object.entries(properties).flatMap(([name, text]) =>
    key.test(name) ? [parseList(text)] : [],
  );
}

/** The names of `count` classes, if the model has them. */
export function labelsOf(
  /** @type {TensorInfo} */ info,
  /** @type {Metadata} */ metadata,
  /** @type {number} */ count,
) {
  const lists = listsIn(metadata, /label|class|names|categories/i);
  return info.labels?.map(String) ?? lists.find((list) => list.length === count && count > 1);
}

export function rateOf(/** @type {Metadata} */ metadata) {
  return Number(listsIn(metadata, /sampl(e|ing)_?rate/i)[0]?.[0]) || 16000;
}

/** The scalings to offer, the likeliest first. @returns {Record<string, Scaling>} */
export function scalingsFor(
  /** @type {Metadata} */ metadata,
  /** @type {readonly TensorInfo[]} */ outputs,
) {
  const [mean, std] = [/mean$/i, /std$/i].map((key) => listsIn(metadata, key)[0]?.map(Number));
  if (mean?.every((value) => value <= 1) && std?.every((value) => value > 0))
    return { "As the metadata says": { mean, std }, ...SCALINGS };
  const hasImageNetsClasses = outputs.some(({ dims }) => dims.includes(1000));
  return hasImageNetsClasses ? { ImageNet: SCALINGS.ImageNet, ...SCALINGS } : SCALINGS;
}
