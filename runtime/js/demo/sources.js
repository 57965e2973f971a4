// From pictures, sounds and .npy files to a model's inputs.
/** @import { ElementType, TensorInfo } from "../api.js" */
/** @import { Scaling } from "./guess.js" */
/** @typedef {{ type: string, data: ArrayLike<number | bigint | string>, dims: number[] }} Values */
import { ARRAYS, countOf } from "../tensors.js";
import { pictureAxes } from "./guess.js";

/** For a picture whose size is open. Most such models halve it up to five times. */
const [MOST_SIDE, SIDE_STEP] = [640, 32];
/** @type {Record<string, string>} */
const NPY_KINDS = { f: "float", i: "int", u: "uint" };

function arrayOf(/** @type {string} */ type, /** @type {ArrayLike<number | bigint>} */ values) {
  const convert = type.endsWith("int64")
    ? (/** @type {number} */ x) => BigInt(Math.round(Number(x)))
    : Number;
  return /** @type {Values["data"]} */ (Object(ARRAYS)[type].from(values, convert));
}

function within(
  /** @type {TensorInfo} */ info,
  /** @type {number} */ axis,
  /** @type {number} */ size,
) {
  return Math.min(Math.max(size, info.min[axis]), info.max[axis]);
}

/** Floats and pixels are noise. Other integers may be indices, for which 0 is the safest guess. */
export function madeUp(/** @type {TensorInfo} */ info, /** @type {number[]} */ dims, rate = 0) {
  if (info.kind) return info.kind === "map" ? new Map() : [];
  const scale = info.image ? 256 : /float(32|64)/.test(info.type) ? 1 : 0;
  const isRate = /^(sr|sampl(e|ing)_?rate)$/.test(info.name);
  const fill = () => (isRate ? rate : /mask/.test(info.name) ? 1 : Math.random() * scale);
  const values = Array.from({ length: countOf(dims) }, fill);
  const type = /** @type {string} */ (info.type);
  return { type, dims, data: type === "string" ? values.map(() => "") : arrayOf(type, values) };
}

/** The middle of the picture, on a canvas of a size that the model takes. */
export function fitPicture(
  /** @type {TensorInfo} */ info,
  /** @type {CanvasImageSource} */ picture,
  /** @type {number[]} */ [width, height],
) {
  const axis = info.image ? info.dims.length - 3 : (pictureAxes(info.dims)?.height ?? 0);
  const shrink = Math.min(1, MOST_SIDE / Math.max(width, height));
  const canvas = document.createElement("canvas");
  [canvas.height, canvas.width] = [height, width].map((side, i) =>
    within(info, axis + i, SIDE_STEP * Math.max(Math.round((side * shrink) / SIDE_STEP), 1)),
  );
  const scale = Math.max(canvas.width / width, canvas.height / height);
  const [left, top] = [(canvas.width - scale * width) / 2, (canvas.height - scale * height) / 2];
  const context = Object(canvas.getContext("2d", { willReadFrequently: true }));
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, left, top, scale * width, scale * height);
  return canvas;
}

/** For a model that was compiled without --image. A batch repeats the picture. */
export function pictureTensor(
  /** @type {TensorInfo} */ info,
  /** @type {HTMLCanvasElement} */ canvas,
  /** @type {Scaling} */ { mean, std },
) {
  const { channels: channelAxis = 0, height: heightAxis = 0 } = pictureAxes(info.dims) ?? {};
  const { width, height } = canvas;
  const { data: rgba } = Object(canvas.getContext("2d")).getImageData(0, 0, width, height);
  const dims = info.dims.map((_, axis) => within(info, axis, 1));
  dims.splice(heightAxis, 2, height, width);
  const [channels, area] = [dims[channelAxis], width * height];
  const values = new Float32Array(countOf(dims)).map((_, i) => {
    const isPlanar = channelAxis < heightAxis;
    const channel = (isPlanar ? Math.floor(i / area) : i) % channels;
    const at = 4 * ((isPlanar ? i : Math.floor(i / channels)) % area);
    const pixel =
      channels > 1
        ? rgba[at + channel]
        : 0.299 * rgba[at] + 0.587 * rgba[at + 1] + 0.114 * rgba[at + 2];
    const real = (pixel / 255 - mean[channel % mean.length]) / std[channel % std.length];
    if (info.type !== "int8") return info.type === "uint8" ? Math.round(pixel) : real;
    const steps = info.scale ? real / info.scale + (info.zeroPoint ?? 0) : pixel - 128;
    return Math.min(Math.max(Math.round(steps), -128), 127);
  });
  return { type: info.type, dims, data: arrayOf(info.type, values) };
}

/** In one channel at this rate, cut or padded with silence to a length that the model takes. */
export async function soundTensor(
  /** @type {TensorInfo} */ info,
  /** @type {Blob} */ file,
  /** @type {number} */ rate,
) {
  const sound = await new OfflineAudioContext(1, 1, rate).decodeAudioData(await file.arrayBuffer());
  const last = info.dims.length - 1;
  const dims = info.dims.map((_, axis) => within(info, axis, axis === last ? sound.length : 1));
  const data = new Float32Array(dims[last]);
  for (let channel = 0; channel < sound.numberOfChannels; channel++)
    for (const [i, sample] of sound.getChannelData(channel).subarray(0, data.length).entries())
      data[i] += sample / sound.numberOfChannels;
  return { type: "float32", dims, data };
}

/** @returns {Promise<Values>} */
export async function readNpy(/** @type {Blob} */ file) {
  const bytes = await file.arrayBuffer();
  const text = new TextDecoder("latin1").decode(bytes.slice(0, 4096));
  const found =
    /NUMPY.*'descr': '[<|]([bfiu])(\d)'.*'fortran_order': (\w+).*'shape': \((.*?)\)/s.exec(text);
  if (!found) throw new Error("it is not a .npy file of little-endian numbers");
  const [, kind, size, isFortran, shape] = found;
  const type = /** @type {ElementType} */ (
    kind === "b" ? "bool" : NPY_KINDS[kind] + 8 * Number(size)
  );
  const dims = shape.match(/\d+/g)?.map(Number) ?? [];
  const start = text.indexOf("\n", text.indexOf("}")) + 1;
  if (bytes.byteLength - start !== countOf(dims) * Number(size)) throw new Error("it is truncated");
  const stored = new ARRAYS[type](bytes.slice(start));
  const storedAt = (/** @type {number} */ i) => {
    let [at, rest] = [0, i];
    for (const extent of [...dims].reverse())
      [at, rest] = [at * extent + (rest % extent), Math.floor(rest / extent)];
    return stored[at];
  };
  const ordered =
    isFortran === "True"
      ? Object(stored).map((/** @type {unknown} */ _, /** @type {number} */ i) => storedAt(i))
      : stored;
  return { type, dims, data: ordered };
}

/** numpy saves float64 unless told otherwise, and a sample often lacks its batch. */
export function adaptArray(
  /** @type {TensorInfo} */ info,
  /** @type {Values} */ { type, data, dims },
) {
  const converts = /^(float(32|64)|u?int\d+)$/.test(type) && /^float(32|64)$/.test(info.type);
  return {
    type: converts ? info.type : type,
    data: converts ? arrayOf(info.type, Object(data)) : data,
    dims: dims.length === info.dims.length - 1 ? [1, ...dims] : dims,
  };
}
