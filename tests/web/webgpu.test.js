// Bundles for WebGPU, on SwiftShader. tests/codegen/test_webgpu.py builds them, and names their folder in SITE.
// What SwiftShader never does by itself, a test brings about by wrapping one call of the real API.
import assert from "node:assert/strict";
import { renameSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { build } from "vite";
import { launchChromium, serve } from "../../bench/web/browser.js";

const site = process.env.SITE;
const { url } = await serve(site, { isolated: true });
const browser = await launchChromium({ webgpu: true });
const page = await browser.newPage();
const uncaught = [];
page.on("pageerror", (error) => uncaught.push(error));
page.setDefaultTimeout(120000);
after(async () => {
  await browser.close();
  assert.deepEqual(uncaught, []);
});

async function open(tab, address = url) {
  await tab.goto(address);
  await tab.evaluate(async () => {
    globalThis.cases = await import("/cases.js");
    globalThis.newDevice = async () => (await navigator.gpu.requestAdapter()).requestDevice();
    globalThis.failure = (promise) => promise.then(() => "no failure", String);
  });
}

async function evaluate(script) {
  await open(page);
  return page.evaluate(script);
}

test("a model is right at several sizes, in a worker too, in one submission a run", async () => {
  const { facts, submissions, fetched } = await evaluate(async () => {
    const model = await cases.loadModel("tables", { device: "webgpu" });
    let submissions = 0;
    const { submit } = GPUQueue.prototype;
    GPUQueue.prototype.submit = function (commands) {
      submissions++;
      submit.call(this, commands);
    };
    const facts = [await cases.checkModel(model, "tables")];
    facts.push(await cases.loadAndCheck("lookup", { device: "webgpu", worker: true }));
    const fetched = performance.getEntriesByType("resource").map(({ name }) => name);
    return { facts, submissions, fetched };
  });
  for (const { backend, reason } of facts) {
    assert.equal(backend, "webgpu");
    assert.match(reason, /^WebGPU on .*SwiftShader.*, a software adapter .*, as asked$/i);
  }
  assert.equal(submissions, 3);
  assert.doesNotMatch(`${fetched}`, /tables\.weights/);
});

test("a long run is cut into submissions", async () => {
  const counts = await evaluate(async () => {
    const model = await cases.loadModel("long", { device: "webgpu" });
    const counts = [0];
    const { submit } = GPUQueue.prototype;
    const { dispatchWorkgroups } = GPUComputePassEncoder.prototype;
    GPUQueue.prototype.submit = function (commands) {
      counts.unshift(0);
      submit.call(this, commands);
    };
    GPUComputePassEncoder.prototype.dispatchWorkgroups = function (groups) {
      counts[0]++;
      dispatchWorkgroups.call(this, groups);
    };
    await cases.checkModel(model, "long");
    return counts;
  });
  assert.equal(Math.max(...counts), 4096);
  assert.ok(counts.reduce((sum, count) => sum + count) >= 9000);
});

test("sizes from data, a bad index and pictures behave as on a CPU", async () => {
  const { index, pixels } = await evaluate(async () => {
    const options = { gpuDevice: await newDevice() };
    await cases.loadAndCheck("counting", options);
    const lookup = await cases.loadModel("lookup", options);
    const [{ inputs }] = await cases.readCases("lookup");
    const index = await failure(lookup.run({ ...inputs, ids: BigInt64Array.of(0n, 2n ** 32n) }));
    await cases.checkModel(lookup, "lookup");
    const x = new ImageData(Uint8ClampedArray.of(255, 0, 0, 255, 10, 20, 30, 255), 2);
    const { y } = await (await cases.loadModel("negative", options)).run({ x });
    return { index, pixels: [...y.data] };
  });
  assert.match(index, /^RangeError: .*out of range/);
  assert.deepEqual(pixels, [0, 255, 255, 255, 245, 235, 225, 255]);
});

test("with no options it takes a GPU, but not a software adapter", async () => {
  const [software, hardware, threaded, failed] = await evaluate(async () => {
    const facts = [await cases.loadAndCheck("lookup")];
    const info = { description: "A card", isFallbackAdapter: false };
    Object.defineProperty(GPUAdapter.prototype, "info", { value: info });
    facts.push(await cases.loadAndCheck("lookup"));
    facts.push(await cases.loadAndCheck("lookup", { threads: 2 }));
    const { createShaderModule } = GPUDevice.prototype;
    GPUDevice.prototype.createShaderModule = function () {
      return createShaderModule.call(this, { code: "nonsense" });
    };
    return [...facts, await cases.loadAndCheck("lookup")];
  });
  assert.match(software.reason, /^WebAssembly .*; not WebGPU: its adapter .* is software/);
  assert.equal(hardware.reason, "WebGPU on A card, since there is a GPU");
  assert.match(failed.reason, /^WebAssembly .*; not WebGPU: the GPU failed/);
  assert.deepEqual(
    [software, hardware, threaded, failed].map(({ backend }) => backend),
    ["wasm", "webgpu", "wasm", "wasm"],
  );
});

test("without an adapter nothing falls back silently", async (t) => {
  const plain = await launchChromium();
  t.after(() => plain.close());
  const tab = await plain.newPage();
  await open(tab);
  const { loadAndCheck } = await import(pathToFileURL(`${site}/cases.js`));
  const inPage = (name, options) =>
    tab.evaluate((given) => cases.loadAndCheck(...given), [name, options]);
  for (const [check, cause] of [
    [inPage, "the browser offers no adapter"],
    [loadAndCheck, "this environment does not have it"],
  ]) {
    for (const worker of [false, true]) {
      const asked = check("tables", { device: "webgpu", worker });
      await assert.rejects(asked, new RegExp(`cannot use WebGPU: ${cause}`));
    }
    const { backend, reason } = await check("tables", {});
    assert.equal(backend, "wasm");
    assert.ok(reason.endsWith(`not WebGPU: ${cause}`), reason);
  }
});

test("a lost device is an error with its reason, and a model can be disposed in a run", async () => {
  const messages = await evaluate(async () => {
    const [{ inputs }] = await cases.readCases("lookup");
    const gpuDevice = await newDevice();
    const [model, other] = await Promise.all(
      [0, 1].map(() => cases.loadModel("lookup", { gpuDevice })),
    );
    const { submit } = gpuDevice.queue;
    const atNextSubmission = (act) => {
      gpuDevice.queue.submit = (commands) => {
        gpuDevice.queue.submit = submit;
        gpuDevice.queue.submit(commands);
        queueMicrotask(act);
      };
    };
    atNextSubmission(other.dispose);
    const disposed = await failure(other.run(inputs));
    await cases.checkModel(model, "lookup");
    atNextSubmission(() => gpuDevice.destroy());
    const during = await failure(model.run(inputs));
    const later = await failure(model.run(inputs));
    return [disposed, during, later, await failure(cases.loadModel("lookup", { gpuDevice }))];
  });
  assert.match(messages.shift(), /the model has been disposed/);
  for (const message of messages) assert.match(message, /the GPU was lost.*destroyed/i);
});

test("running out of memory is an error, after which the model goes on", async () => {
  const [limit, allocation, weights] = await evaluate(async () => {
    const gpuDevice = await newDevice();
    const model = await cases.loadModel("square", { gpuDevice });
    const runAt = (n) => failure(model.run({ x: { data: new Float32Array(n), dims: [n, 1] } }));
    const limit = await runAt(6000);
    // As a driver would: the buffer is invalid, and its scope has the reason.
    const { createBuffer, popErrorScope } = gpuDevice;
    const exhaust = () => {
      gpuDevice.createBuffer = (wanted) => createBuffer.call(gpuDevice, { ...wanted, usage: 0 });
      gpuDevice.popErrorScope = () => {
        Object.assign(gpuDevice, { createBuffer, popErrorScope });
        return gpuDevice.popErrorScope().then(() => new GPUOutOfMemoryError("no room"));
      };
    };
    exhaust();
    const allocation = await runAt(3);
    await cases.checkModel(model, "square");
    exhaust();
    return [limit, allocation, await failure(cases.loadModel("tables", { gpuDevice }))];
  });
  assert.match(limit, /^RangeError: out of memory .* "y" needs 138 MiB, but a buffer can have 128/);
  assert.equal(allocation, "RangeError: out of memory on the GPU: no room");
  assert.equal(weights, "RangeError: cannot use WebGPU: out of memory on the GPU: no room");
});

test("weights and outputs are spread over buffers where one is too small", () =>
  evaluate(async () => {
    const gpuDevice = await newDevice();
    const limits = { maxBufferSize: 4352, maxStorageBufferBindingSize: 4352 };
    Object.defineProperty(gpuDevice, "limits", { value: limits });
    await cases.loadAndCheck("tables", { gpuDevice });
    limits.maxBufferSize = 2800;
    await cases.loadAndCheck("counting", { gpuDevice });
  }));

test("a missing file and options that conflict are errors", async (t) => {
  renameSync(`${site}/tables.webgpu.1.bin`, `${site}/aside`);
  t.after(() => renameSync(`${site}/aside`, `${site}/tables.webgpu.1.bin`));
  await open(page);
  for (const [options, message] of [
    [{ device: "webgpu" }, /cannot load tables.webgpu.1.bin .* 404/],
    [{ device: "webgpu", threads: 2 }, /cannot use 2 threads on a GPU/],
    [{ device: "vulkan" }, /has only "wasm" and "webgpu"/],
    [{ gpuDevice: {} }, /must be a GPUDevice/],
    [{ weights: "tables.weights.0.bin" }, /weights needs a device/],
  ])
    await assert.rejects(
      page.evaluate((given) => cases.loadModel("tables", given), options),
      message,
    );
});

test("a Vite build runs on both back ends", async () => {
  writeFileSync(`${site}/app.html`, '<script type="module" src="./app.js"></script>');
  writeFileSync(`${site}/app.js`, 'import { load } from "./tables.mjs"; globalThis.load = load;');
  const input = `${site}/app.html`;
  await build({ root: site, base: "./", logLevel: "error", build: { rollupOptions: { input } } });
  await open(page, `${url}dist/app.html`);
  for (const device of ["wasm", "webgpu"]) {
    const run = async (options) => cases.checkModel(await globalThis.load(options), "tables");
    assert.equal((await page.evaluate(run, { device, threads: 1 })).backend, device);
  }
});
