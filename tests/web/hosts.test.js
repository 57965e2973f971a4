// One bundle outside a page: in Node, Bun, Deno and workerd, plain and bundled.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, readdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";

const site = process.env.SITE;
const modules = fileURLToPath(new URL("../../node_modules/", import.meta.url));

/** npm installs each as a package for this platform, inside its maker's scope. */
function programOf(scope, path) {
  return `${modules}${scope}/${readdirSync(modules + scope).sort()[0]}/${path}`;
}

const environment = { ...process.env, HOME: site, DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" };
const HOSTS = {
  Node: [process.execPath],
  Bun: [programOf("@oven", "bin/bun")],
  Deno: [programOf("@deno", "deno"), "run", "--allow-read"],
};

/** Fails unless the process ends by itself. */
async function printedBy([program, ...words], script) {
  const options = { cwd: site, env: environment, timeout: 120000, killSignal: "SIGKILL" };
  return (await promisify(execFile)(program, [...words, script], options)).stdout.trim();
}

for (const [name, command] of Object.entries(HOSTS))
  test(`${name} is right on threads and in a worker, and ends with or without dispose`, async () => {
    writeFileSync(
      `${site}/${name}.js`,
      `import { checkModel, loadAndCheck, loadModel } from "./cases.js";
      const threads = [];
      for (const options of [{ threads: 1 }, { threads: 3 }, { threads: 2, worker: true }]) {
        threads.push((await loadAndCheck("network", options)).threads);
        await checkModel(await loadModel("network", options), "network");
      }
      const { reason } = await loadAndCheck("network");
      console.log(threads.join(), /for \\d+ cores/.test(reason) ? "by default too" : reason);`,
    );
    assert.equal(await printedBy(command, `${name}.js`), "1,3,2 by default too");
  });

for (const format of ["cjs", "esm", "iife"])
  test(`a bundle by esbuild as ${format} runs in Node, beside the model's files`, async () => {
    writeFileSync(
      `${site}/bundled.js`,
      `import { load } from "./network.mjs";
      import stored from "./network.json";
      import { checkCases } from "./cases.js";
      (async () => {
        for (const worker of [false, true])
          console.log((await checkCases(await load({ threads: 2, worker }), stored)).threads);
      })();`,
    );
    const outfile = `${site}/${format}/app.${format === "esm" ? "mjs" : "cjs"}`;
    const options = { bundle: true, minify: true, platform: "node", logLevel: "error" };
    await build({ ...options, entryPoints: [`${site}/bundled.js`], format, outfile });
    for (const file of readdirSync(site).filter((each) => each.startsWith("network.")))
      cpSync(`${site}/${file}`, `${site}/${format}/${file}`);
    assert.equal(await printedBy(HOSTS.Node, outfile), "2\n2");
  });

for (const flags of [[], ["nodejs_compat"]])
  test(`workerd takes a compiled module, with the flags [${flags}]`, async () => {
    const parts = readdirSync(site).filter((each) => each.startsWith("network.weights"));
    writeFileSync(
      `${site}/edge.js`,
      `import { load } from "./network.mjs";
      import { checkCases } from "./cases.js";
      import stored from "./network.json";
      import wasm from "./network.wasm";
      import other from "./lookup.wasm";
      ${parts.map((part, i) => `import part${i} from "./${part}";`).join("\n")}
      const weights = [${parts.map((_, i) => `part${i}`)}];
      const refusal = (options) => load(options).then(() => "none", (error) => error.message);
      export default {
        async test() {
          console.log((await checkCases(await load({ wasm, weights }), stored)).reason);
          console.log(await refusal({}), await refusal({ wasm: other, weights }));
        },
      };`,
    );
    const kinds = { js: "esModule", mjs: "esModule", json: "json", wasm: "wasm", bin: "data" };
    const files = [
      "edge.js",
      "cases.js",
      "network.mjs",
      "network.json",
      "network.wasm",
      "lookup.wasm",
    ];
    const listed = [...files, ...parts].map(
      (file) => `(name = "${file}", ${kinds[file.split(".").at(-1)]} = embed "${file}")`,
    );
    writeFileSync(
      `${site}/edge.capnp`,
      `using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (services = [(name = "main", worker = (
        modules = [${listed}], compatibilityDate = "2025-06-01",
        compatibilityFlags = ${JSON.stringify(flags)}))]);`,
    );
    const printed = await printedBy(
      [programOf("@cloudflare", "bin/workerd"), "test"],
      "edge.capnp",
    );
    assert.match(printed, /on 1 thread, since this host cannot start workers/);
    assert.match(printed, /give load the options wasm and weights.*another compilation/);
  });

async function loadIn(flags, prelude = "") {
  const script = `${site}/lacking${flags.length}${prelude.length}.js`;
  writeFileSync(
    script,
    `${prelude}
    const { loadAndCheck } = await import("./cases.js");
    console.log(await loadAndCheck("network").then((facts) => facts.reason, String));`,
  );
  return printedBy([process.execPath, ...flags], script);
}

test("what an engine lacks is named", async () => {
  assert.match(await loadIn([], "delete globalThis.WebAssembly;"), /lacks WebAssembly,/);
  assert.match(await loadIn([], "WebAssembly.validate = () => false;"), /lacks WebAssembly's SIMD/);
  assert.match(await loadIn([], "delete globalThis.SharedArrayBuffer;"), /no SharedArrayBuffer/);
});

test("a model reserves what it needs, and moves when it needs more", async () => {
  const reserved = [];
  const { Memory } = WebAssembly;
  WebAssembly.Memory = class extends Memory {
    constructor(wanted) {
      if (wanted.maximum > 16 * 900) throw new RangeError("this phone has no such memory");
      super(wanted);
      if (wanted.initial) reserved.push(Math.round(wanted.maximum / 16));
    }
  };
  const { loadAndCheck, loadModel } = await import(`${site}/cases.js`);
  await loadAndCheck("lookup");
  const model = await loadModel("growing", { threads: 2 });
  const run = async (n) => (await model.run({ n: BigInt64Array.of(BigInt(n)) })).y.data[0];
  assert.deepEqual([await run(4), await run(5 * 2 ** 24), await run(4)], [1, 2, 3]);
  await assert.rejects(run(2 ** 28), /need \d+ MiB, and this device does not give them/);
  assert.equal(await run(4), 4);
  model.dispose();
  WebAssembly.Memory = Memory;
  assert.deepEqual(reserved.slice(0, 2), [0, 256]);
  assert.equal(reserved.length, 3);
});

test("code for onnxruntime-web gives the same with the adapter", async () => {
  const program = async (ort) => {
    ort.env.wasm.numThreads = 1;
    const session = await ort.InferenceSession.create(`${site}/lookup.onnx`, {
      executionProviders: ["wasm"],
      graphOptimizationLevel: "all",
    });
    const x = new ort.Tensor(Float32Array.of(1, 2, 3, 4, 5, 6), [2, 3]);
    const feeds = { x, ids: new ort.Tensor("int64", [1, 0]) };
    const { y } = await session.run(feeds);
    const again = await session.run({ ...feeds, x: y }, ["y"]);
    const seen = [session.inputNames, session.outputNames, session.inputMetadata, y.type, y.size];
    await session.release();
    return [...seen, y.dims, y.data, await again.y.getData(), y instanceof ort.Tensor];
  };
  const ours = await program(await import("../../packaging/npm/ort.js"));
  assert.deepEqual(ours, await program(await import("onnxruntime-web")));
});
