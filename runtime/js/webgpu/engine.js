// Loading a model onto a GPU, and choosing between that and WebAssembly.
/** @import { Bundle, Dispatches, Engine, EngineOptions } from "../plan.js" */
import { createEngine, truncateCaches } from "../engine.js";
import { readCode, readWeights, whileLoading } from "../files.js";
import { createPipelines } from "./batch.js";
import { createWeights } from "./buffers.js";
import { describeAdapter, findAdapter, guarded, openDevice } from "./device.js";
import { Executor } from "./executor.js";

/** What the GPU is to blame for, unlike a missing file. */
class Unusable extends Error {
  constructor(/** @type {unknown} */ cause) {
    super(cause instanceof Error ? cause.message : `${cause}`, { cause });
  }
}

/** @returns {never} */
function blameGpu(/** @type {unknown} */ cause) {
  throw new Unusable(cause);
}

async function chooseDevice(/** @type {EngineOptions} */ options) {
  const given = /** @type {GPUDevice | undefined} */ (options.gpuDevice);
  if (given) return { device: given, ...describeAdapter(given.adapterInfo) };
  const adapter = await findAdapter();
  const { name, isSoftware } = describeAdapter(adapter.info);
  if (isSoftware && !options.device)
    throw new Error(`its adapter (${name}) is software, and slower than WebAssembly`);
  return { device: await openDevice(adapter), name, isSoftware };
}

/**
 * @param {Bundle} bundle
 * @param {EngineOptions} options
 * @param {AbortSignal} signal
 * @param {(() => void)[]} releases Receives what undoes each step
 * @returns {Promise<Omit<Engine, "dispose">>}
 */
async function startOnGpu(bundle, options, signal, releases) {
  const { plan } = bundle.backends.webgpu;
  const files = { ...options, plan, sources: options.sources.webgpu, signal };
  const { device, name, isSoftware } = await chooseDevice(options).catch(blameGpu);
  if (!options.gpuDevice) releases.push(() => device.destroy());

  const module = await readCode(files);
  const [code] = WebAssembly.Module.customSections(module, "webgpu.segments");
  const [json] = WebAssembly.Module.customSections(module, "webgpu.dispatches");
  const dispatches = /** @type {Dispatches} */ (JSON.parse(new TextDecoder().decode(json)));
  const weights = await guarded(device, () => {
    const created = createWeights(device, dispatches.weights);
    releases.push(created.release);
    return created;
  }).catch(blameGpu);
  const [pipelines] = await Promise.all([
    guarded(device, () => createPipelines(device, dispatches.shaders)).catch(blameGpu),
    readWeights(files, weights.put, options.onProgress),
  ]);

  const executor = new Executor(
    device,
    plan,
    dispatches,
    pipelines,
    weights.bindings,
    options.seed,
  );
  releases.push(() => executor.releaseBuffers());
  await executor.instantiate(code);
  await guarded(device, weights.finish).catch(blameGpu);
  // A lost device accepts every call, and only a result shows it up.
  await executor.flush([]).catch(blameGpu);
  const why = options.device ? "as asked" : "since there is a GPU";
  return {
    backend: "webgpu",
    threads: 1,
    reason: `WebGPU on ${name}${isSoftware ? ", a software adapter that runs on the CPU" : ""}, ${why}`,
    run: (inputs, resets) =>
      executor.run(inputs, resets).catch((error) => {
        // A buffer that could not be allocated looks like any other.
        if (error !== executor.ownFailure) executor.releaseBuffers();
        throw releases.length ? error : new Error("the model has been disposed");
      }),
    truncate: (length, resets) => truncateCaches(plan, executor.frame, length, resets),
  };
}

/** @returns {Promise<Engine>} */
async function createGpuEngine(/** @type {Bundle} */ bundle, /** @type {EngineOptions} */ options) {
  /** @type {(() => void)[]} */
  const releases = [];
  const dispose = () => {
    for (const release of releases.splice(0).reverse()) release();
  };
  try {
    const start = (/** @type {AbortSignal} */ signal) =>
      startOnGpu(bundle, options, signal, releases);
    return { ...(await whileLoading(options.signal, start)), dispose };
  } catch (error) {
    dispose();
    throw error;
  }
}

/** @returns {Promise<Engine>} */
export async function createBestEngine(
  /** @type {Bundle} */ bundle,
  /** @type {EngineOptions} */ options,
) {
  if (options.device === "wasm" || (options.threads ?? 1) > 1) return createEngine(bundle, options);
  try {
    return await createGpuEngine(bundle, options);
  } catch (error) {
    if (!(error instanceof Unusable)) throw error;
    const { message, cause } = error;
    const Kind = cause instanceof RangeError ? RangeError : Error;
    if (options.device) throw new Kind(`cannot use WebGPU: ${message}`, { cause });
    const engine = await createEngine(bundle, options);
    return { ...engine, reason: `${engine.reason}; not WebGPU: ${message}` };
  }
}
