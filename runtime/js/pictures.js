// Pictures in and out. The model's layout and scaling are compiled in, so this only moves pixels.
/** @import { RunOptions, Tensor } from "./api.js" */
/** @import { Port } from "./plan.js" */
/** @typedef {{ data: Uint8ClampedArray<ArrayBuffer>, width: number, height: number }} Pixels */
/** @typedef {{ x: number, y: number, width: number, height: number }} Box */
import { kindOf, takeTensor } from "./tensors.js";

const FITS = ["fill", "cover", "contain"];

/** @returns {picture is Pixels} */
function isPixels(/** @type {unknown} */ picture) {
  return Object(picture) === picture && "data" in Object(picture) && "width" in Object(picture);
}

/** The size of what drawImage draws, which for an element is not its size on the page. */
function sizeOf(/** @type {object} */ picture) {
  const sizes = /** @type {Record<string, number>} */ (picture);
  return {
    width: sizes.videoWidth ?? sizes.naturalWidth ?? sizes.displayWidth ?? sizes.width,
    height: sizes.videoHeight ?? sizes.naturalHeight ?? sizes.displayHeight ?? sizes.height,
  };
}

/** The size that the model will get for this part of a picture. */
function targetSize(
  /** @type {Port} */ port,
  /** @type {Box} */ part,
  /** @type {RunOptions} */ options,
) {
  const allowed = (/** @type {number} */ size, /** @type {number} */ axis) =>
    Math.min(Math.max(Math.round(size), port.min.at(axis) ?? 0), port.max.at(axis) ?? 0);
  const { width, height } = options.size ?? {
    width: allowed(part.width, -2),
    height: allowed(part.height, -3),
  };
  if (!options.fit && (width !== part.width || height !== part.height))
    throw new RangeError(
      `input "${port.name}": expected a picture of ${width}x${height}, but got ` +
        `${part.width}x${part.height}; to scale it, give run the option fit: "${FITS.join('" or "')}"`,
    );
  return { width, height };
}

/**
 * @param {CanvasImageSource} source
 * @param {Box} part
 * @param {{ width: number, height: number }} size
 * @param {RunOptions["fit"]} fit
 * @returns {Pixels}
 */
function draw(source, part, { width, height }, fit) {
  let scales = [width / part.width, height / part.height];
  if (fit === "cover") scales = scales.fill(Math.max(...scales));
  if (fit === "contain") scales = scales.fill(Math.min(...scales));
  const [drawnWidth, drawnHeight] = [part.width * scales[0], part.height * scales[1]];
  const [left, top] = [(width - drawnWidth) / 2, (height - drawnHeight) / 2];
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error(`cannot make a canvas of ${width}x${height}`);
  context.imageSmoothingQuality = "high";
  const { x, y } = part;
  context.drawImage(source, x, y, part.width, part.height, left, top, drawnWidth, drawnHeight);
  return context.getImageData(0, 0, width, height);
}

/**
 * A canvas or a video is read at once, before it can change.
 * @param {Port} port
 * @param {object} picture
 * @param {RunOptions} options
 * @returns {Promise<Pixels>}
 */
async function readPixels(port, picture, options) {
  if (picture instanceof Blob) return readDecoded(port, picture, options);
  const whole = sizeOf(Object(picture));
  if (whole.width === undefined)
    throw new TypeError(`input "${port.name}": expected a picture, but got ${kindOf(picture)}`);
  const part = options.crop ?? { x: 0, y: 0, ...whole };
  if (!(whole.width > 0 && whole.height > 0 && part.width > 0 && part.height > 0))
    throw new RangeError(`input "${port.name}": the picture is empty, or has not loaded yet`);
  const size = targetSize(port, part, options);
  if (!isPixels(picture))
    return draw(/** @type {CanvasImageSource} */ (picture), part, size, options.fit);

  if (
    !/^Uint8/.test(kindOf(picture.data)) ||
    picture.data.length !== 4 * whole.width * whole.height
  )
    throw new TypeError(`input "${port.name}": expected 4 bytes for each pixel, as in ImageData`);
  const pixels = { ...whole, data: new Uint8ClampedArray(picture.data) };
  const isReady = !options.crop && size.width === whole.width && size.height === whole.height;
  return isReady ? pixels : readDecoded(port, toImageData(pixels), options);
}

/** @returns {Promise<Pixels>} */
async function readDecoded(
  /** @type {Port} */ port,
  /** @type {Blob | Pixels} */ source,
  /** @type {RunOptions} */ options,
) {
  if (typeof createImageBitmap !== "function")
    throw new TypeError(`input "${port.name}": only a browser can decode, crop or scale a picture`);
  const bitmap = await createImageBitmap(/** @type {ImageBitmapSource} */ (source)).catch(
    (cause) => {
      throw new TypeError(
        `input "${port.name}": the file is not a picture that this browser reads`,
        { cause },
      );
    },
  );
  return readPixels(port, bitmap, options).finally(() => bitmap.close());
}

/** Node has no ImageData, and gets a plain object with the same fields. */
function toImageData(/** @type {Pixels} */ pixels) {
  const { data, width, height } = pixels;
  return typeof ImageData === "function" ? new ImageData(data, width, height) : pixels;
}

/** Gray is luma by ITU-R BT.601. */
function packPixels(
  /** @type {Uint8ClampedArray} */ rgba,
  /** @type {Uint8ClampedArray} */ packed,
  /** @type {number} */ bytes,
) {
  if (bytes === 4) return packed.set(rgba);
  for (let from = 0, to = 0; from < rgba.length; from += 4, to += bytes) {
    if (bytes === 1)
      packed[to] = 0.299 * rgba[from] + 0.587 * rgba[from + 1] + 0.114 * rgba[from + 2];
    else for (let channel = 0; channel < 3; channel++) packed[to + channel] = rgba[from + channel];
  }
}

function unpackPixels(
  /** @type {Uint8ClampedArray<ArrayBuffer>} */ packed,
  /** @type {number} */ bytes,
) {
  if (bytes === 4) return packed;
  const rgba = new Uint8ClampedArray((packed.length / bytes) * 4).fill(255);
  for (let from = 0, to = 0; from < packed.length; from += bytes, to += 4)
    for (let channel = 0; channel < 3; channel++)
      rgba[to + channel] = packed[from + (channel % bytes)];
  return rgba;
}

/** From a picture, an array of them as a batch, or a tensor of bytes. */
export async function takePictures(
  /** @type {Port} */ port,
  /** @type {unknown} */ value,
  /** @type {RunOptions} */ options,
) {
  if (ArrayBuffer.isView(value) || "dims" in Object(value)) return takeTensor(port, value);
  if (options.fit && !FITS.includes(options.fit))
    throw new TypeError(`fit must be "${FITS.join('" or "')}", but is "${options.fit}"`);
  const batch = await Promise.all(
    [value].flat().map((picture) => readPixels(port, /** @type {object} */ (picture), options)),
  );
  const { width, height } = batch[0] ?? {};
  if (!width || batch.some((pixels) => pixels.width !== width || pixels.height !== height))
    throw new RangeError(`input "${port.name}": expected one or more pictures of the same size`);

  const bytes = Number(port.dims.at(-1));
  const data = new Uint8ClampedArray(batch.length * height * width * bytes);
  for (const [i, pixels] of batch.entries())
    packPixels(pixels.data, data.subarray(i * height * width * bytes), bytes);
  const hasBatch = port.dims.length === 4 || batch.length > 1;
  return takeTensor(port, {
    data,
    dims: [...(hasBatch ? [batch.length] : []), height, width, bytes],
  });
}

/** One ImageData, or an array of them for a batch that is not one picture or was given as an array. */
export function givePictures(/** @type {Tensor} */ tensor, /** @type {boolean} */ wantsArray) {
  const [height, width, bytes] = tensor.dims.slice(-3);
  const size = height * width * bytes;
  const buffer = /** @type {ArrayBuffer} */ (tensor.data.buffer);
  const batch = Array.from({ length: tensor.dims.at(-4) ?? 1 }, (_, i) => {
    const data = unpackPixels(new Uint8ClampedArray(buffer, i * size, size), bytes);
    return toImageData({ data, width, height });
  });
  return batch.length === 1 && !wantsArray ? batch[0] : batch;
}
