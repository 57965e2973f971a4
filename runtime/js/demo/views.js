// Ways to show a tensor: as its top classes, as a picture, or as a plot.
/** @import { Metadata, TensorInfo } from "../api.js" */
/** @import { Values } from "./sources.js" */
import { countOf } from "../tensors.js";
import { labelsOf, pictureAxes } from "./guess.js";

const [TOP_CLASSES, MOST_CLASSES, PLOT_POINTS] = [5, 22000, 600];

/**
 * Strings become text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const note = (/** @type {string} */ text) => element("p", { className: "note" }, text);
const brief = (/** @type {number} */ number) => `${Number(number.toPrecision(4))}`;

function fromHalf(/** @type {number} */ bits) {
  const [exponent, fraction] = [(bits >> 10) & 31, (bits & 1023) / 1024];
  const size =
    exponent === 31
      ? fraction
        ? NaN
        : Infinity
      : exponent
        ? (1 + fraction) * 2 ** (exponent - 15)
        : fraction * 2 ** -14;
  return bits >> 15 ? -size : size;
}

function realsOf(/** @type {Values} */ { type, data }, /** @type {TensorInfo} */ info) {
  if (type === "bfloat16")
    return new Float32Array(Uint32Array.from(data, (bits) => Number(bits) << 16).buffer);
  const { scale = 1, zeroPoint = 0 } = info;
  return Float32Array.from(data, (x) =>
    type === "float16" ? fromHalf(Number(x)) : scale * (Number(x) - zeroPoint),
  );
}

function rangeOf(/** @type {Float32Array} */ values) {
  let [low, high] = [Infinity, -Infinity];
  for (const x of values)
    if (Number.isFinite(x)) [low, high] = [Math.min(low, x), Math.max(high, x)];
  return low <= high ? [low, high] : [0, 0];
}

function showClasses(
  /** @type {Float32Array} */ scores,
  /** @type {string[] | undefined} */ labels,
) {
  const [low, high] = rangeOf(scores);
  const total = (/** @type {Float32Array} */ values) => values.reduce((sum, x) => sum + x, 0);
  const areShares = low >= 0 && Math.abs(total(scores) - 1) < 0.05;
  const weights = areShares ? scores : scores.map((x) => Math.exp(x - high));
  const best = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, TOP_CLASSES);
  const rows = best.map((i) => {
    const share = `${((100 * weights[i]) / total(weights)).toFixed(1)}%`;
    const [name, bar] = [element("span", {}, labels?.[i] ?? `Class ${i}`), element("i")];
    bar.style.setProperty("--share", share);
    return element("li", {}, name, element("span", {}, share), bar);
  });
  const kind = `${scores.length} classes${areShares ? "" : ", after a softmax"}.`;
  return [
    element("ol", {}, ...rows),
    note(labels ? kind : `${kind} The model's metadata has no labels.`),
  ];
}

export function canvasOf(/** @type {ImageData} */ pixels) {
  const { width, height } = pixels;
  const canvas = element("canvas", { width, height, className: width < 100 ? "small" : "" });
  canvas.getContext("2d")?.putImageData(pixels, 0, 0);
  return canvas;
}

/** `colour` gives a channel of a pixel, from 0 to 1. */
function paint(
  /** @type {number} */ height,
  /** @type {number} */ width,
  /** @type {(pixel: number, channel: number) => number} */ colour,
) {
  const pixels = new ImageData(width, height);
  pixels.data.set(pixels.data.map((_, i) => (i % 4 === 3 ? 255 : 255 * colour(i >> 2, i % 4))));
  return canvasOf(pixels);
}

/** Values that keep to a usual range of pixels are shown in it, and others are stretched. */
function showPicture(/** @type {Float32Array} */ values, /** @type {number[]} */ dims) {
  const [least, most] = rangeOf(values);
  const fits = (/** @type {number[]} */ [low, high]) =>
    least >= low - (high - low) / 4 && most <= high * 1.25 && most > high / 8;
  const [low, high] = [
    [0, 1],
    [-1, 1],
    [0, 255],
  ].find(fits) ?? [least, most];
  const { channels = -1, height: axis = dims.length - 2 } = pictureAxes(dims) ?? {};
  const [height, width, count] = [dims[axis], dims[axis + 1], dims[channels] ?? 1];
  const at = (/** @type {number} */ pixel, /** @type {number} */ channel) =>
    channels < axis ? channel * height * width + pixel : pixel * count + channel;
  const canvas = paint(
    height,
    width,
    (pixel, channel) => (values[at(pixel, channel % count)] - low) / (high - low),
  );
  return [canvas, note(`Black is ${brief(low)}, and white is ${brief(high)}.`)];
}

/** Each pixel gets the colour of its strongest channel. */
function showSegments(
  /** @type {Float32Array} */ values,
  /** @type {number[]} */ [, count, height, width],
) {
  const area = height * width;
  const best = new Uint32Array(area);
  for (let i = area; i < count * area; i++)
    if (values[i] > values[best[i % area] * area + (i % area)])
      best[i % area] = Math.floor(i / area);
  const canvas = paint(height, width, (pixel, channel) =>
    best[pixel] ? 0.6 + 0.35 * Math.cos(2.4 * best[pixel] + 2.1 * channel) : 0.1,
  );
  return [canvas, note(`The strongest of ${count} channels at each pixel.`)];
}

/** Where several values share a point, the line spans them all. */
export function showPlot(/** @type {Float32Array} */ values) {
  const [low, high] = rangeOf(values);
  const count = Math.min(values.length, PLOT_POINTS);
  const points = Array.from({ length: count }, (_, i) => {
    const part = values.subarray((i * values.length) / count, ((i + 1) * values.length) / count);
    const x = count > 1 ? (100 * i) / (count - 1) : 50;
    return rangeOf(part).map((y) => `${x},${high > low ? (100 * (high - y)) / (high - low) : 50}`);
  });
  const [plot, line] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  plot.setAttribute("viewBox", "-2 -6 104 112");
  plot.setAttribute("preserveAspectRatio", "none");
  line.setAttribute("d", `M${points.flat().join(" ")}`);
  plot.append(line);
  const odd = values.filter((x) => !Number.isFinite(x)).length;
  const said = `${values.length.toLocaleString()} values from ${brief(low)} to ${brief(high)}`;
  return [plot, note(`${said}${odd ? `, of which ${odd} are not finite` : ""}.`)];
}

function showNumbers(/** @type {Values["data"]} */ values) {
  const first = Array.from({ length: Math.min(values.length, 24) }, (_, i) => values[i]);
  const text = first
    .map((x) => (typeof x === "number" && !Number.isInteger(x) ? brief(x) : x))
    .join(", ");
  return [element("p", {}, values.length > first.length ? `${text}, ...` : text || "Empty")];
}

/**
 * The ways in which an output can be shown, the likeliest first.
 * @param {unknown} output
 * @param {TensorInfo} info
 * @param {Metadata} metadata
 * @returns {Record<string, () => Element[]>}
 */
export function viewsOf(output, info, metadata) {
  const { size, length } = Object(output);
  if (!output || info.kind)
    return { Text: () => [note(output ? `A ${info.kind} of ${size ?? length}` : "Empty")] };
  if (info.image)
    return { Picture: () => /** @type {ImageData[]} */ ([output].flat()).map(canvasOf) };
  const tensor = /** @type {Values} */ (output);
  const { type, data, dims } = tensor;
  if (type === "string" || data.length < 2 || /^float[468]e/.test(type))
    return { Numbers: () => showNumbers(/float16$/.test(type) ? realsOf(tensor, info) : data) };

  const values = realsOf(tensor, info);
  const classes = dims.length > 1 ? countOf(dims.slice(1)) : dims[0];
  const labels = labelsOf(info, metadata, classes);
  const isRow = dims.includes(classes) && classes > 1 && (/float/.test(type) || !!info.scale);
  const [height = 0, width = 0] = dims.slice(-2);
  const isPlane = Math.min(height, width) >= 8;
  /** @type {[string, boolean, () => Element[]][]} */
  const views = [
    [
      "Classes",
      isRow && (!!labels || (info.dims.includes(classes) && classes <= MOST_CLASSES)),
      () => showClasses(values.subarray(0, classes), labels),
    ],
    ["Picture", !!pictureAxes(dims), () => showPicture(values, dims)],
    ["Segments", isPlane && dims.length === 4 && dims[1] > 1, () => showSegments(values, dims)],
    ["Plot", true, () => showPlot(values)],
    ["Heat map", isPlane && !pictureAxes(dims), () => showPicture(values, [height, width])],
    ["Numbers", true, () => showNumbers(/float16$/.test(type) ? values : data)],
  ];
  return Object.fromEntries(views.flatMap(([name, suits, show]) => (suits ? [[name, show]] : [])));
}
