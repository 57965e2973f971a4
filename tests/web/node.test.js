// The module's API, in Node. tests/codegen/test_wasm.py builds the bundles, and names their folder in SITE.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const site = process.env.SITE;
const helpers = pathToFileURL(`${site}/cases.js`);
const { compare, loadAndCheck, loadModel, readBytes, readCases } = await import(helpers);
const parts = readdirSync(site)
  .filter((name) => name.startsWith("network.weights."))
  .sort();
const refuses = (promise, type, message) => assert.rejects(promise, { name: type.name, message });

test("100,000 runs leak nothing", async () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const model = await loadModel("lookup");
  const [{ inputs }] = await readCases("lookup");
  const wrong = { ...inputs, ids: BigInt64Array.of(0n, 9n) };
  const heldAfter = async (runs) => {
    for (let i = 0; i < runs; i++)
      await (i % 100 ? model.run(inputs) : assert.rejects(model.run(wrong)));
    for (let i = 0; i < 3; i++) await setImmediate(collect());
    const { heapUsed, external } = process.memoryUsage();
    return heapUsed + external;
  };
  const before = await heldAfter(5000);
  const growth = (await heldAfter(100000)) - before;
  model.dispose();
  assert.ok(growth < 4 * 100000, `${growth} bytes is a word a run, or more`);
});

test("an engine without relaxed SIMD runs the plain code, and refuses to fuse", async (t) => {
  const RELAXED_MADD = 0x85;
  t.mock.method(WebAssembly, "validate", (bytes) => !bytes.includes(RELAXED_MADD));
  assert.doesNotMatch((await loadAndCheck("network")).reason, /relaxed/);
  await refuses(loadModel("network", { relaxedSimd: true }), Error, /this engine lacks it/);
});

for (const worker of [false, true]) {
  test(`gives the same bits on any number of threads, with worker: ${worker}`, async () => {
    const results = [];
    for (const threads of [1, 2, 5]) {
      const model = await loadModel("network", { threads, worker });
      assert.deepEqual([model.backend, model.threads], ["wasm", threads]);
      const cases = await readCases("network");
      results.push(await Promise.all(cases.map(({ inputs }) => model.run(inputs))));
      for (const [i, { outputs }] of cases.entries()) compare(results.at(-1)[i], outputs);
      assert.deepEqual(results.at(-1), results[0]);
      model.dispose();
    }
  });

  test(`survives a bad index, and stops when disposed, with worker: ${worker}`, async () => {
    const model = await loadModel("lookup", { worker });
    const [{ inputs, outputs }] = await readCases("lookup");
    await refuses(
      model.run({ ...inputs, ids: BigInt64Array.of(0n, 9n) }),
      RangeError,
      /out of range/,
    );
    compare(await model.run(inputs), outputs);
    const unfinished = model.run(inputs);
    model.dispose();
    await refuses(unfinished, Error, /disposed/);
    await refuses(model.run(inputs), Error, /disposed/);
  });

  test(`reports progress, and can be cancelled, with worker: ${worker}`, async () => {
    const seen = [];
    await loadAndCheck("network", { worker, threads: 1, onProgress: (now) => seen.push(now) });
    const total = (await Promise.all(parts.map(readBytes))).reduce(
      (sum, { length }) => sum + length,
      0,
    );
    assert.ok(parts.length > 1 && seen.length >= parts.length);
    assert.deepEqual(seen.at(-1), { loaded: total, total });

    const controller = new AbortController();
    const onProgress = () => controller.abort(new Error("enough"));
    await refuses(
      loadModel("network", { worker, onProgress, signal: controller.signal }),
      Error,
      "enough",
    );
  });
}

test("chooses its threads, and says why", async () => {
  assert.equal((await loadAndCheck("network")).threads, Math.min(availableParallelism(), 8));
  assert.match((await loadAndCheck("lookup")).reason, /1 thread, since the model is too small/);
});

test("lets Node exit without being disposed", () => {
  const script = `const { checkModel, loadModel } = await import("${helpers}");
    for (const worker of [false, true])
      console.log((await checkModel(await loadModel("network", { threads: 2, worker }), "network")).threads);`;
  const printed = execFileSync(process.execPath, ["--input-type=module", "-e", script], {
    timeout: 120000,
  });
  assert.equal(`${printed}`, "2\n2\n");
});

test("takes its files as URLs, paths or bytes", async () => {
  const [wasm, ...weights] = await Promise.all(["network.wasm", ...parts].map(readBytes));
  const blobs = weights.map((bytes) => new Blob([bytes]));
  await loadAndCheck("network", { wasm, weights });
  await loadAndCheck("network", {
    wasm: new Uint8Array(wasm).buffer,
    weights: blobs,
    worker: true,
  });
  await loadAndCheck("network", { weights: parts.map((name) => `${site}/${name}`) });
  await loadAndCheck("network", { wasm: pathToFileURL(`${site}/network.wasm`) });
  await loadAndCheck("odd name#%é");
});

test("names a file that is missing, cut short, or from another compilation", async () => {
  const [first, second, ...rest] = await Promise.all(parts.map(readBytes));
  const loadWith = (...weights) =>
    loadModel("network", { threads: 2, weights: [...weights, ...rest] });
  await refuses(
    loadWith(first, `${site}/absent`),
    Error,
    /network.weights.1.bin from .*absent: ENOENT/,
  );
  await refuses(
    loadWith(first.subarray(0, 99), second),
    Error,
    /weights.0.bin.*truncated.* 99 of 4096/,
  );
  await refuses(loadWith(new Uint8Array(9000), second), Error, /more than the expected 4096/);
  await refuses(loadWith(second, first), Error, /another compilation/);
  await refuses(loadWith(first), TypeError, /expected \[network.weights.0.bin, /);
  await refuses(
    loadModel("network", { wasm: `${site}/lookup.wasm` }),
    Error,
    /cannot load network.wasm/,
  );
});

test("refuses options that it cannot honour", async () => {
  await refuses(loadModel("lookup", { thread: 2 }), TypeError, /no option "thread".*threads/);
  await refuses(loadModel("lookup", "lookup.wasm"), TypeError, /the options are .*wasm/);
  await refuses(loadModel("lookup", { threads: 0 }), RangeError, /from 1 to 256/);
  await refuses(loadModel("lookup", { device: "webgpu" }), Error, /only "wasm"/);
  await refuses(loadModel("lookup", { wasm: 7 }), TypeError, /URL/);
});

test("says what it expected of an input", async () => {
  const model = await loadModel("lookup");
  const [{ inputs }] = await readCases("lookup");
  const { data } = inputs.x;
  const runWith = (changes) => model.run({ ...inputs, ...changes });
  await refuses(model.run(data), TypeError, 'the model takes { "x", "ids" }, but got Float32Array');
  await refuses(model.run({ x: inputs.x }), TypeError, /"ids" is missing/);
  await refuses(runWith({ X: data }), TypeError, /no input "X"; the model takes { "x", "ids" }/);
  await refuses(runWith({ ids: [0, 1] }), TypeError, /int64 in a BigInt64Array, but got Array/);
  await refuses(runWith({ x: undefined }), TypeError, /Float32Array, but got Undefined/);
  await refuses(runWith({ x: data }), TypeError, /\[rows, 3\] varies, so give { data, dims }/);
  await refuses(
    runWith({ x: { data, dims: [12] } }),
    RangeError,
    /dims \[rows, 3\], but got \[12\]/,
  );
  await refuses(runWith({ x: { data, dims: [7, 3] } }), RangeError, /with rows from 1 to 6/);
  await refuses(runWith({ x: { data, dims: [5, 3] } }), RangeError, /15 elements .* but got 12/);
  assert.deepEqual(model.inputs[0], {
    name: "x",
    type: "float32",
    dims: ["rows", 3],
    min: [1, 3],
    max: [6, 3],
  });
});

test("takes onnxruntime-web's tensors and bare arrays, and shares no memory with the caller", async () => {
  const { Tensor } = await import("onnxruntime-web");
  const model = await loadModel("lookup");
  const [{ inputs, outputs }] = await readCases("lookup");
  const x = new Tensor("float32", inputs.x.data, inputs.x.dims);
  const running = model.run({ x, ids: inputs.ids.data });
  x.data.fill(0);
  const first = await running;
  await model.run({ x, ids: inputs.ids.data });
  compare(first, outputs);
  assert.ok(first.y.data.buffer instanceof ArrayBuffer);
});

test("refuses sizes that overflow its memory, and goes on", async () => {
  const model = await loadModel("outer", { threads: 1 });
  const runAt = (size) => model.run({ x: { data: new Float32Array(size), dims: [size, 1] } });
  await refuses(runAt(70000), RangeError, /too large/);
  await refuses(runAt(16000), RangeError, /2 GiB|out of memory/);
  const [{ inputs, outputs }] = await readCases("outer");
  compare(await model.run(inputs), outputs);
});

test("takes and gives pixels without a browser", async () => {
  const model = await loadModel("negative");
  const picture = {
    data: Uint8ClampedArray.of(255, 0, 0, 255, 10, 20, 30, 40),
    width: 2,
    height: 1,
  };
  const want = { ...picture, data: Uint8ClampedArray.of(0, 255, 255, 255, 245, 235, 225, 255) };
  assert.deepEqual(await model.run({ x: picture }), { y: want });
  assert.deepEqual(await model.run({ x: [picture, picture] }), { y: [want, want] });
  const { y } = await model.run({ x: picture }, { raw: true });
  assert.deepEqual(y, {
    type: "uint8",
    dims: [1, 1, 2, 3],
    data: Uint8Array.of(0, 255, 255, 245, 235, 225),
  });
  await refuses(model.run({ x: null }), TypeError, /expected a picture, but got Null/);
  await refuses(model.run({ x: { ...picture, width: 3 } }), TypeError, /4 bytes for each pixel/);
  await refuses(
    model.run({ x: picture }, { fit: "fill", size: { width: 4, height: 4 } }),
    TypeError,
    /only a browser/,
  );
});
