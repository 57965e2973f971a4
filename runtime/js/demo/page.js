// The page of --demo: it takes files or the camera, runs the model, and shows what comes out.
/** @import { LoadOptions, ModelOf, TensorInfo } from "../api.js" */
/** @typedef {ModelOf<Record<string, unknown>, Record<string, unknown>>} Model */
import { rateOf, scalingsFor, takesPicture, takesSound } from "./guess.js";
import { adaptArray, fitPicture, madeUp, pictureTensor, readNpy, soundTensor } from "./sources.js";
import { element, note, showPlot, viewsOf } from "./views.js";

const TIMING_MILLISECONDS = 1000;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const milliseconds = (/** @type {number} */ time) =>
  `${time.toFixed(time < 1 ? 2 : time < 100 ? 1 : 0)} ms`;

function say(/** @type {string} */ text, hasFailed = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("failed", hasFailed);
}

const complain = (/** @type {unknown} */ error) => say(`Failed: ${Object(error).message}`, true);

/** @template T @returns {Promise<[T, number]>} */
async function timed(/** @type {() => Promise<T>} */ work) {
  const start = performance.now();
  return [await work(), performance.now() - start];
}

function heading(/** @type {TensorInfo} */ { name, type, dims, kind }, shown = dims) {
  return element(
    "h3",
    {},
    `${name} `,
    element("small", {}, kind ?? `${type} [${shown.join(", ")}]`),
  );
}

/** One of the model's inputs, with its card. */
class Slot {
  /** @type {() => unknown} */
  value;
  isGiven = false;
  preview = element("div");
  settings = element("div");

  /**
   * @param {TensorInfo} info
   * @param {Demo} demo
   */
  constructor(info, demo) {
    this.info = info;
    this.demo = demo;
    this.caption = note("Made up, until you give a file.");
    const sizes = info.dims.map((size, axis) => {
      if (typeof size === "number") return () => size;
      const value = Math.min(Math.max(axis ? 64 : 1, info.min[axis]), info.max[axis]);
      const isNew = !demo.sizes.has(size);
      const field = demo.sizes.get(size) ?? element("input", { type: "number", value, min: 0 });
      if (isNew) this.settings.append(element("label", {}, size, field));
      demo.sizes.set(size, field);
      return () => field.valueAsNumber;
    });
    this.value = () =>
      madeUp(
        info,
        sizes.map((size) => size()),
        demo.rate.valueAsNumber,
      );
    byId("inputs").append(
      element("article", {}, heading(info), this.preview, this.caption, this.settings),
    );
  }

  /**
   * @param {string} caption
   * @param {() => unknown} value
   * @param {Element[]} settings
   */
  give(caption, value, ...settings) {
    [this.caption.textContent, this.value, this.isGiven] = [caption, value, true];
    if (settings[0] !== this.settings.firstChild) this.settings.replaceChildren(...settings);
    this.preview.replaceChildren();
  }

  givePicture(
    /** @type {string} */ caption,
    /** @type {CanvasImageSource} */ picture,
    /** @type {number[]} */ size,
  ) {
    const { info, demo } = this;
    const canvas = fitPicture(info, picture, size);
    if (info.image) this.give(caption, () => canvas);
    else
      this.give(
        caption,
        () => pictureTensor(info, canvas, demo.scalings[demo.scaling.value]),
        demo.scalingField,
      );
    canvas.classList.toggle("small", canvas.width < 100);
    this.preview.append(canvas);
  }

  async giveSound(/** @type {File} */ file) {
    const { info, demo } = this;
    const read = async () => {
      const tensor = await soundTensor(info, file, demo.rate.valueAsNumber);
      this.preview.replaceChildren(showPlot(tensor.data)[0]);
      return tensor;
    };
    await read();
    this.give(file.name, read, element("label", {}, "Samples a second", demo.rate));
  }
}

class Demo {
  /** The fields for open dimensions. @type {Map<string, HTMLInputElement>} */
  sizes = new Map();
  /** The view that was chosen for each output. @type {Map<TensorInfo, string>} */
  chosen = new Map();
  /** @type {MediaStream | undefined} */
  camera;
  /** Only the latest run goes on to time itself. */
  runs = 0;

  constructor(/** @type {Model} */ model, /** @type {number} */ loadTime) {
    this.model = model;
    this.loadTime = loadTime;
    this.scalings = scalingsFor(model.metadata, model.outputs);
    this.scaling = element(
      "select",
      {},
      ...Object.keys(this.scalings).map((name) => new Option(name)),
    );
    this.scalingField = element("label", {}, "Pixels", this.scaling);
    this.rate = element("input", { type: "number", value: rateOf(model.metadata), min: 3000 });
    this.slots = model.inputs.map((info) => new Slot(info, this));
    this.pictures = this.slots.filter((slot) => takesPicture(slot.info));
    this.sounds = this.slots.filter((slot) => takesSound(slot.info) && !takesPicture(slot.info));
  }

  showFacts(/** @type {Record<string, string>} */ times) {
    const { backend, threads, reason } = this.model;
    const facts = {
      "Back end": backend,
      Threads: `${threads}`,
      Loading: milliseconds(this.loadTime),
      ...times,
      Why: `${reason}.`,
    };
    const tile = (/** @type {[string, string]} */ [name, value]) =>
      element(
        "div",
        { className: name === "Why" ? "note" : "" },
        element("dt", {}, name),
        element("dd", {}, value),
      );
    byId("facts").replaceChildren(...Object.entries(facts).map(tile));
  }

  outputCard(/** @type {TensorInfo} */ info, /** @type {unknown} */ output) {
    const views = viewsOf(output, info, this.model.metadata);
    const names = Object.keys(views);
    const card = element("article");
    const show = (/** @type {string} */ shown) => {
      const tabs = names.map((name) => {
        const onclick = () => {
          this.chosen.set(info, name);
          show(name);
        };
        return element("button", { onclick, ariaPressed: `${name === shown}` }, name);
      });
      const menu = tabs.length > 1 ? [element("nav", {}, ...tabs)] : [];
      card.replaceChildren(heading(info, Object(output).dims), ...views[shown](), ...menu);
    };
    show(names.find((name) => name === this.chosen.get(info)) ?? names[0]);
    return card;
  }

  /** Gives the time, and a way to repeat the run. */
  async runOnce() {
    const given = await Promise.all(
      this.slots.map(async (slot) => [slot.info.name, await slot.value()]),
    );
    const repeat = () => timed(() => this.model.run(Object.fromEntries(given)));
    const [outputs, time] = await repeat();
    const cards = this.model.outputs.map((info) => this.outputCard(info, outputs[info.name]));
    byId("outputs").replaceChildren(...cards);
    return { time, repeat };
  }

  async measure() {
    if (this.camera) return;
    const run = ++this.runs;
    say("Running.");
    this.model.reset();
    const { time, repeat } = await this.runOnce();
    this.showFacts({ "First run": milliseconds(time), "Median run": "..." });
    const times = [];
    const end = performance.now() + TIMING_MILLISECONDS;
    do times.push((await repeat())[1]);
    while (performance.now() < end && run === this.runs);
    if (run !== this.runs) return;
    const median = times.sort((a, b) => a - b)[times.length >> 1];
    this.showFacts({ "First run": milliseconds(time), "Median run": milliseconds(median) });
    say(this.slots.some((slot) => slot.isGiven) ? "Done." : "Done, with inputs that are made up.");
  }

  /** A file goes to the input that it is named after, or else to the first that suits it. */
  async take(/** @type {File} */ file, /** @type {Set<Slot>} */ taken) {
    const array = file.name.endsWith(".npy") ? await readNpy(file) : undefined;
    const isPicture = file.type.startsWith("image/");
    if (!array && !isPicture && !/^(audio|video)\//.test(file.type))
      throw new Error("it is not a picture, a sound or a .npy file");
    const isLike = (/** @type {Slot} */ { info }) => info.dims.length === array?.dims.length;
    const suited = array
      ? [...this.slots.filter(isLike), ...this.slots]
      : isPicture
        ? this.pictures
        : this.sounds;
    const slot =
      suited.find(({ info }) => file.name.startsWith(`${info.name}.`)) ??
      suited.find((each) => !taken.has(each));
    if (!slot) throw new Error("the model has no input for it");
    taken.add(slot);
    if (array) return slot.give(file.name, () => adaptArray(slot.info, array));
    if (!isPicture) return slot.giveSound(file);
    const bitmap = await createImageBitmap(file);
    return slot.givePicture(file.name, bitmap, [bitmap.width, bitmap.height]);
  }

  async takeAll(/** @type {Iterable<File>} */ files) {
    this.stopCamera();
    this.runs++;
    const taken = new Set();
    for (const file of [...files])
      await this.take(file, taken).catch((error) => {
        throw new Error(`${file.name}: ${error.message}`);
      });
    await this.measure();
  }

  stopCamera() {
    for (const track of this.camera?.getTracks() ?? []) track.stop();
    this.camera = undefined;
    byId("camera").textContent = "Use the camera";
  }

  async film() {
    if (!navigator.mediaDevices) throw new Error("the camera needs HTTPS or localhost");
    const camera = await navigator.mediaDevices.getUserMedia({
      video: { facingMode: "environment" },
    });
    this.stopCamera();
    this.camera = camera;
    this.runs++;
    byId("camera").textContent = "Stop the camera";
    const video = element("video", { srcObject: camera, muted: true, playsInline: true });
    await video.play();
    say("Running on the camera.");
    while (this.camera === camera) {
      this.pictures[0].givePicture("The camera", video, [video.videoWidth, video.videoHeight]);
      this.showFacts({ "This frame": milliseconds((await this.runOnce()).time) });
      await new Promise(requestAnimationFrame);
    }
  }

  listen() {
    const picker = /** @type {HTMLInputElement} */ (byId("file"));
    const kinds = [
      this.pictures.length && "a picture",
      this.sounds.length && "a sound",
      "a .npy file",
    ];
    byId("invitation").textContent = `Drop ${kinds.filter(Boolean).join(" or ")} here.`;
    byId("camera").hidden = !this.pictures.length;
    byId("choose").onclick = () => picker.click();
    picker.onchange = () => this.takeAll(Array.from(picker.files ?? [])).catch(complain);
    byId("inputs").onchange = byId("again").onclick = () => this.measure().catch(complain);
    byId("camera").onclick = () => {
      if (this.camera) return this.takeAll([]).catch(complain);
      return this.film().catch((error) => {
        this.stopCamera();
        complain(error);
      });
    };
    document.ondragover =
      document.ondragleave =
      document.ondrop =
        (event) => {
          event.preventDefault();
          document.body.classList.toggle("dragging", event.type === "dragover");
          if (event.type === "drop")
            this.takeAll(Array.from(event.dataTransfer?.files ?? [])).catch(complain);
        };
    byId("main").hidden = false;
  }
}

export async function showModel(/** @type {(options: LoadOptions) => Promise<Model>} */ load) {
  const name = decodeURIComponent(location.pathname.split("/").pop() ?? "").replace(/\.html$/, "");
  document.title = byId("title").textContent = name || "Model";
  /** @type {LoadOptions} */
  const options = {
    device: Object(new URLSearchParams(location.search)).get("device") ?? undefined,
    worker: true,
    onProgress: ({ loaded, total }) => say(`Loading: ${Math.round((100 * loaded) / total)}%`),
  };
  try {
    const demo = new Demo(...(await timed(() => load(options))));
    demo.listen();
    await demo.measure();
  } catch (error) {
    complain(error);
  }
}
