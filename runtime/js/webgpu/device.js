// Finding a GPU, and hearing of its failures, which WebGPU reports only to those who ask.

/** @type {GPUErrorFilter[]} */
const ERROR_FILTERS = ["validation", "internal", "out-of-memory"];
/** How long a failed device may take to say that it has been lost. */
const LOSS_MILLISECONDS = 1000;

export async function findAdapter() {
  if (!globalThis.navigator?.gpu)
    throw new Error(
      globalThis.isSecureContext === false
        ? "the page is not a secure context; serve it over HTTPS or from localhost"
        : "this environment does not have it",
    );
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("the browser offers no adapter");
  return adapter;
}

/** The kernels fit the default limits, but large tensors may not. */
export function openDevice(/** @type {GPUAdapter} */ adapter) {
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  return adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });
}

export function describeAdapter(/** @type {GPUAdapterInfo | undefined} */ info) {
  const name = info?.description || `${info?.vendor ?? ""} ${info?.architecture ?? ""}`.trim();
  const isSoftware = info?.isFallbackAdapter || /swiftshader|llvmpipe|basic render/i.test(name);
  return { name: name || "an unnamed GPU", isSoftware };
}

/** @returns {Promise<Error | undefined>} */
function lossOf(/** @type {GPUDevice} */ device) {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, LOSS_MILLISECONDS);
    device.lost.then(({ message, reason }) => {
      clearTimeout(timer);
      resolve(new Error(`the GPU was lost; load the model again. ${message || reason}`));
    });
  });
}

/**
 * Gives what `work` gives, unless a call that it made before its first `await` has failed.
 * @template T
 * @param {GPUDevice} device
 * @param {() => T | Promise<T>} work
 */
export async function guarded(device, work) {
  for (const filter of ERROR_FILTERS) device.pushErrorScope(filter);
  const working = (async () => work())();
  const scopes = Promise.all(ERROR_FILTERS.map(() => device.popErrorScope().catch(() => null)));
  const [outcome] = await Promise.allSettled([working]);
  const [shortage, ...others] = await scopes;
  if (shortage) throw new RangeError(`out of memory on the GPU: ${shortage.message}`);
  const problem = others.find(Boolean);
  if (problem) throw new Error(`the GPU failed: ${problem.message}`);
  if (outcome.status === "fulfilled") return outcome.value;
  const { reason } = outcome;
  if (!(reason instanceof DOMException)) throw reason;
  throw (await lossOf(device)) ?? new Error(`the GPU failed: ${reason.message}`, { cause: reason });
}
