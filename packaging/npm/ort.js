// The API of onnxruntime-web, over a compiled model.
/** @import { CompiledModel, LoadedModel, SessionOptions, TensorData, ValueInfo } from "./ort.js" */

const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** Of its settings, only `wasm.numThreads` and `wasm.proxy` mean anything here. */
export const env = {
  wasm: /** @type {{ numThreads?: number, proxy?: boolean }} */ ({}),
  webgpu: {},
  webgl: {},
};

function typeOf(/** @type {TensorData} */ data) {
  if (Array.isArray(data)) return typeof data[0] === "boolean" ? "bool" : "string";
  const name = data.constructor.name.replace(/^Big|Clamped|Array$/g, "").toLowerCase();
  return name === "buffer" ? "uint8" : name;
}

export class Tensor {
  location = "cpu";

  /** The type may be left out. */
  constructor(/** @type {unknown[]} */ ...words) {
    const given = /** @type {TensorData} */ (words[0]);
    const [type, data, dims] = /** @type {[string, TensorData, number[] | undefined]} */ (
      typeof words[0] === "string" ? words : [typeOf(given), ...words]
    );
    const convert = type.endsWith("int64") ? BigInt : Number;
    const isPlain = Array.isArray(data) && type in ARRAYS;
    this.type = type;
    this.data = /** @type {TensorData} */ (
      isPlain ? Object(ARRAYS)[type].from(data, convert) : data
    );
    this.dims = dims ?? [data.length];
    this.size = this.dims.reduce((count, size) => count * size, 1);
    if (this.size !== data.length)
      throw new RangeError(
        `a tensor of [${this.dims}] has ${this.size} elements, not ${data.length}`,
      );
  }

  reshape(/** @type {number[]} */ dims) {
    return new Tensor(this.type, this.data, dims);
  }

  async getData() {
    return this.data;
  }

  dispose() {}
}

/** "model.onnx" stands for the "model.mjs" that onnxcc wrote beside it. */
async function findCompiled(/** @type {unknown} */ model) {
  if (typeof Object(model).load === "function") return /** @type {CompiledModel} */ (model);
  if (typeof model !== "string" && !(model instanceof URL))
    throw new TypeError(
      "onnxcc compiles ahead of time: give the model's URL, or import the .onnx file",
    );
  const base =
    globalThis.document?.baseURI ?? globalThis.location?.href ?? `file://${process.cwd()}/`;
  const url = new URL(model, base);
  url.pathname = url.pathname.replace(/\.onnx$/, ".mjs");
  return import(/* @vite-ignore */ /* webpackIgnore: true */ url.href).catch((cause) => {
    throw new Error(`cannot load ${url}; write it with: onnxcc MODEL.onnx -o MODEL.wasm`, {
      cause,
    });
  });
}

function metadataOf(/** @type {ValueInfo} */ { name, type, dims, kind }) {
  return kind ? { name, isTensor: false } : { name, isTensor: true, type, shape: dims };
}

export class InferenceSession {
  #model;

  constructor(/** @type {LoadedModel} */ model) {
    this.#model = model;
    this.inputNames = model.inputs.map((info) => info.name);
    this.outputNames = model.outputs.map((info) => info.name);
    this.inputMetadata = model.inputs.map(metadataOf);
    this.outputMetadata = model.outputs.map(metadataOf);
  }

  /** With "webgpu" among the providers, the best back end that the bundle has is taken. */
  static async create(/** @type {unknown} */ model, /** @type {SessionOptions} */ options = {}) {
    const providers = (options.executionProviders ?? []).map((each) => Object(each).name ?? each);
    const { load } = await findCompiled(model);
    const device = providers.includes("webgpu") ? undefined : "wasm";
    const { numThreads, proxy } = env.wasm;
    const wishes = { device, worker: proxy };
    const wantsThreads = device && numThreads && globalThis.crossOriginIsolated !== false;
    return new InferenceSession(
      await load(wantsThreads ? { ...wishes, threads: numThreads } : wishes),
    );
  }

  /** `fetches` lists the outputs that are wanted, or has them as its keys. Run options are ignored. */
  async run(/** @type {Record<string, unknown>} */ feeds, /** @type {object} */ fetches = {}) {
    const named = Object.keys(fetches).filter((key) => this.outputNames.includes(key));
    const names = Array.isArray(fetches) ? fetches : named.length ? named : this.outputNames;
    const outputs = await this.#model.run(feeds, { raw: true });
    const give = (/** @type {string} */ name) => {
      if (!Object.hasOwn(outputs, name)) throw new RangeError(`there is no output "${name}"`);
      const { type, data, dims } = Object(outputs[name]);
      const own = Object(fetches)[name];
      if (own?.data?.set) own.data.set(data);
      return [name, own?.data?.set ? own : dims ? new Tensor(type, data, dims) : outputs[name]];
    };
    return Object.fromEntries(names.map(give));
  }

  async release() {
    this.#model.dispose();
  }
}

export default { env, InferenceSession, Tensor };
