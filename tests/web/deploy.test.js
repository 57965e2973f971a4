// Bundles as sites deploy them: through bundlers, in a service worker, and behind caches.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import * as esbuild from "esbuild";
import * as vite from "vite";
import webpack from "webpack";
import { launchChromium, serve } from "../../bench/web/browser.js";
import onnxcc from "../../packaging/npm/vite.js";

const site = process.env.SITE;
const { url } = await serve(site, { isolated: true });
const browser = await launchChromium();
after(() => browser.close());

const APP = `import stored from "./network.json";
  import { checkCases } from "./cases.js";
  globalThis.check = async (options) => (await checkCases(await model.load(options), stored)).threads;`;
writeFileSync(`${site}/plain.js`, `import * as model from "./network.mjs"; ${APP}`);
writeFileSync(`${site}/plugin.js`, `import model from "./network.onnx"; ${APP}`);

async function checkApp(address) {
  const page = await browser.newPage();
  await page.goto(address);
  await page.waitForFunction(() => globalThis.check);
  for (const worker of [false, true])
    assert.equal(await page.evaluate((given) => check(given), { threads: 2, worker }), 2);
  await page.close();
}

async function checkBuild(folder, type = "") {
  writeFileSync(`${site}/${folder}.html`, `<script ${type} src="${folder}/app.js"></script>`);
  await checkApp(`${url}${folder}.html`);
}

async function bundleWithEsbuild(entry, format, folder) {
  const options = { bundle: true, minify: true, external: ["node:fs"], logLevel: "error" };
  await esbuild.build({ ...options, entryPoints: [entry], format, outfile: `${folder}/app.js` });
  for (const file of readdirSync(site).filter((each) => /^network\.(mjs|w)/.test(each)))
    cpSync(`${site}/${file}`, `${folder}/${file}`);
}

for (const format of ["esm", "iife"])
  test(`esbuild's ${format} has threads, in a worker too`, async () => {
    await bundleWithEsbuild(`${site}/plain.js`, format, `${site}/${format}`);
    await checkBuild(format, format === "esm" ? 'type="module"' : "");
  });

for (const entry of ["plain", "plugin"])
  test(`webpack's build of ${entry}.js has threads, in a worker too`, async () => {
    const loader = fileURLToPath(new URL("../../packaging/npm/webpack.js", import.meta.url));
    const stats = await promisify(webpack)({
      mode: "production",
      context: site,
      entry: `./${entry}.js`,
      output: { path: `${site}/webpack-${entry}`, filename: "app.js" },
      module: {
        rules: [{ test: /\.onnx$/, loader, options: { options: ["--split-weights=4K"] } }],
      },
      performance: false,
    });
    assert.deepEqual(stats.compilation.errors, []);
    await checkBuild(`webpack-${entry}`);
  });

test("Vite's plugin compiles an import, in a build and in the server", async () => {
  writeFileSync(`${site}/index.html`, '<script type="module" src="./plugin.js"></script>');
  const settings = { root: site, base: "./", logLevel: "error", plugins: [onnxcc()] };
  await vite.build(settings);
  await checkApp(`${url}dist/index.html`);
  const headers = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
  };
  const server = await vite.createServer({
    ...settings,
    server: { host: "127.0.0.1", port: 0, headers },
    optimizeDeps: { noDiscovery: true },
  });
  await server.listen();
  await checkApp(server.resolvedUrls.local[0]).finally(() => server.close());
  const broken = { ...settings, logLevel: "silent", plugins: [onnxcc({ options: ["--dim=q=1"] })] };
  await assert.rejects(vite.build(broken), /the model has no dimension 'q'/);
});

test("a classic service worker runs a model", async () => {
  writeFileSync(
    `${site}/service.js`,
    `import { load } from "./network.mjs";
    import stored from "./network.json";
    import { checkCases } from "./cases.js";
    onmessage = async ({ ports }) =>
      ports[0].postMessage(await load().then((model) => checkCases(model, stored)).catch(String));`,
  );
  await bundleWithEsbuild(`${site}/service.js`, "iife", `${site}/service`);
  const page = await browser.newPage();
  await page.goto(url);
  const facts = await page.evaluate(async () => {
    const { installing } = await navigator.serviceWorker.register("/service/app.js");
    const { port1, port2 } = new MessageChannel();
    installing.postMessage(null, [port2]);
    return new Promise((resolve) => {
      port1.onmessage = (event) => resolve(event.data);
    });
  });
  assert.match(facts.reason ?? facts, /1 thread, since this host cannot start workers/);
});

test("a page that allows only its own files as workers has threads", async () => {
  const policy = `<meta http-equiv="Content-Security-Policy" content="worker-src 'self'">`;
  await bundleWithEsbuild(`${site}/plain.js`, "esm", `${site}/strict`);
  writeFileSync(
    `${site}/strict.html`,
    `${policy}<script type="module" src="strict/app.js"></script>`,
  );
  await checkApp(`${url}strict.html`);
});

/** Serves the folder "live", and lets browsers keep the files for which `isKept` says so. */
async function cachingServer(isKept) {
  const requests = [];
  const server = createServer((request, response) => {
    const name = new URL(request.url, "http://localhost").pathname;
    const type = /js$/.test(name) ? "text/javascript" : "text/html";
    requests.push(request);
    response.setHeader("Cache-Control", isKept(name) ? "max-age=86400" : "no-store");
    response.setHeader("Content-Type", type);
    response.end(
      name.includes(".", 2) && name !== "/favicon.ico" ? readFileSync(`${site}/live${name}`) : "",
    );
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { address: `http://127.0.0.1:${server.address().port}/`, requests };
}

function deploy(name) {
  mkdirSync(`${site}/live`, { recursive: true });
  execFileSync(process.env.ONNXCC, [`${site}/${name}.onnx`, "-o", `${site}/live/m.wasm`]);
  cpSync(`${site}/${name}.json`, `${site}/live/m.json`);
  cpSync(`${site}/cases.js`, `${site}/live/cases.js`);
}

const CACHES = {
  "the code and the weights": /m\.w/,
  "the loader": /m\.mjs/,
  "the loader and the weights": /m\.(mjs|weights)/,
};
for (const [kept, pattern] of Object.entries(CACHES))
  for (const worker of [false, true])
    test(`a visitor who holds ${kept} gets a redeployed model (worker: ${worker})`, async () => {
      const { address, requests } = await cachingServer((name) => pattern.test(name));
      const page = await (await browser.newContext()).newPage();
      const visit = async () => {
        await page.goto(address);
        const check = async (options) => (await import("/cases.js")).loadAndCheck("m", options);
        await page.evaluate(check, { worker });
      };
      deploy("network");
      await visit();
      requests.length = 0;
      await visit();
      assert.ok(!requests.some((request) => pattern.test(request.url)), "the cache is in use");
      deploy("other");
      await visit();
      await visit();
    });

test("the page's own fetch adds credentials, in a worker too", async () => {
  deploy("network");
  const { address, requests } = await cachingServer(() => false);
  const page = await browser.newPage();
  await page.goto(address);
  await page.evaluate(async () => {
    const { loadAndCheck } = await import("/cases.js");
    const own = (from, init) => fetch(from, { ...init, headers: { Authorization: "ours" } });
    for (const worker of [false, true]) await loadAndCheck("m", { fetch: own, worker });
  });
  const files = requests.filter((request) => /m\.w.*\?v=/.test(request.url));
  assert.deepEqual(
    files.map((request) => request.headers.authorization),
    Array(4).fill("ours"),
  );
});
