// Bundles in Chromium. tests/codegen/test_wasm.py builds them, and names their folder in SITE.
import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { build } from "vite";
import { launchChromium, serve } from "../../bench/web/browser.js";

const site = process.env.SITE;
const isolated = (await serve(site, { isolated: true })).url;
const plain = (await serve(site, { isolated: false })).url;
const browser = await launchChromium();
after(() => browser.close());

/** Gives `use` a page that has cases.js as `cases`, and fails on any uncaught error in it. */
async function visit(url, use) {
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.setDefaultTimeout(120000);
  await page.goto(url);
  await page.evaluate(async () => {
    globalThis.cases = await import("/cases.js");
  });
  const result = await use(page).finally(() => page.close());
  assert.deepEqual(errors, []);
  return result;
}

const evaluate = (url, script, argument) => visit(url, (page) => page.evaluate(script, argument));
const check = (url, options) =>
  evaluate(url, (given) => cases.loadAndCheck("network", given), options);

test("the example reads digits drawn with the mouse", () =>
  visit(`${plain}example/index.html`, async (page) => {
    const ring = Array.from({ length: 17 }, (_, i) => (i * Math.PI) / 8);
    const strokes = {
      0: ring.map((angle) => [140 + 55 * Math.sin(angle), 140 - 95 * Math.cos(angle)]),
      7: [
        [70, 55],
        [205, 55],
        [160, 140],
        [120, 235],
      ],
    };
    await page.getByText("Ready.").waitFor();
    const { x, y } = await page.locator("canvas").boundingBox();
    for (const [digit, stroke] of Object.entries(strokes)) {
      await page.getByRole("button", { name: "Clear" }).click();
      assert.equal(await page.locator("#answer").textContent(), "");
      await page.mouse.move(x + stroke[0][0], y + stroke[0][1]);
      await page.mouse.down();
      for (const point of stroke) await page.mouse.move(x + point[0], y + point[1]);
      await page.mouse.up();
      await page.getByText(`That looks like a ${digit}.`).waitFor();
    }
    await page.screenshot({ path: `${site}/example.png` });
  }));

test("multiply-adds are fused, unless that is declined or the model is exact", async () => {
  const run = (name, options) =>
    evaluate(
      isolated,
      async ([name, options]) => {
        const model = await cases.loadModel(name, options);
        const [{ inputs, outputs }] = await cases.readCases(name);
        const got = await model.run(inputs).finally(model.dispose);
        cases.compare(got, outputs);
        return { isRelaxed: model.reason.includes("relaxed SIMD"), y: [...got.y.data] };
      },
      [name, options],
    );
  const [fused, split] = [await run("network", {}), await run("network", { relaxedSimd: false })];
  assert.deepEqual([fused.isRelaxed, split.isRelaxed], [true, false]);
  assert.notDeepEqual(fused.y, split.y);
  assert.deepEqual(await run("network", { relaxedSimd: true, worker: true, threads: 1 }), fused);
  assert.deepEqual(await run("exact", {}), await run("exact", { relaxedSimd: false }));
});

test("an isolated page has threads, on its main thread or off it", async () => {
  const cores = await evaluate(isolated, () => navigator.hardwareConcurrency);
  assert.equal((await check(isolated, {})).threads, Math.min(cores, 8));
  assert.equal((await check(isolated, { threads: 3 })).threads, 3);
  assert.equal((await check(isolated, { threads: 2, worker: true })).threads, 2);
});

test("a page without isolation has one thread, and is told why", async () => {
  for (const worker of [false, true]) {
    const { threads, reason } = await check(plain, { worker });
    assert.equal(threads, 1);
    assert.match(reason, /not cross-origin isolated.*Cross-Origin-Embedder-Policy/);
    await assert.rejects(check(plain, { worker, threads: 2 }), /cannot use 2 threads.*isolated/);
  }
});

test("a page that forbids workers has one thread, and is told why", () =>
  visit(isolated, async (page) => {
    await page.evaluate(() => {
      const policy = { httpEquiv: "Content-Security-Policy", content: "worker-src 'none'" };
      document.head.append(Object.assign(document.createElement("meta"), policy));
      Object.defineProperty(navigator, "hardwareConcurrency", { value: 4 });
    });
    const load = (options) =>
      page.evaluate((given) => cases.loadAndCheck("network", given), options);
    assert.match((await load({})).reason, /1 thread, since a worker did not start/);
    await assert.rejects(load({ threads: 2 }), /cannot use 2 threads: a worker did not start/);
  }));

test("the page's own worker can load a model", async () => {
  writeFileSync(
    `${site}/own.js`,
    `import { loadAndCheck } from "./cases.js";
    postMessage(await loadAndCheck("network", { threads: 2 }).catch(String));`,
  );
  const facts = await evaluate(
    isolated,
    () =>
      new Promise((resolve) => {
        new Worker("/own.js", { type: "module" }).onmessage = (event) => resolve(event.data);
      }),
  );
  assert.equal(facts.threads, 2, facts);
});

test("three models on one page are right, and take turns with the cores", async () => {
  const { threads, mostAtOnce } = await evaluate(isolated, async () => {
    Object.defineProperty(navigator, "hardwareConcurrency", { value: 2 });
    let [running, mostAtOnce] = [0, 0];
    const { postMessage } = Worker.prototype;
    Worker.prototype.postMessage = function (request, transfer) {
      if (request.run) {
        mostAtOnce = Math.max(mostAtOnce, ++running);
        const { onmessage } = this;
        this.onmessage = (event) => {
          running--;
          this.onmessage = onmessage;
          onmessage(event);
        };
      }
      postMessage.call(this, request, transfer);
    };
    const settings = { network: true, second: true, third: false };
    const names = Object.keys(settings);
    const models = await Promise.all(
      names.map((name) => cases.loadModel(name, { threads: 2, worker: settings[name] })),
    );
    const facts = await Promise.all(models.map((model, i) => cases.checkModel(model, names[i])));
    return { threads: facts.map((fact) => fact.threads), mostAtOnce };
  });
  assert.deepEqual([threads, mostAtOnce], [[2, 2, 2], 1]);
});

test("a Vite build finds its files and its workers", async () => {
  writeFileSync(`${site}/app.html`, '<script type="module" src="./app.js"></script>');
  writeFileSync(
    `${site}/app.js`,
    `import { load } from "./network.mjs";
    globalThis.load = load;
    document.body.append("started");`,
  );
  const warnings = [];
  const note = (message) => warnings.push(message);
  await build({
    root: site,
    base: "./",
    customLogger: {
      info() {},
      warn: note,
      warnOnce: note,
      error: note,
      hasErrorLogged: () => false,
    },
    build: { rollupOptions: { input: `${site}/app.html` } },
  });
  assert.deepEqual(warnings, []);
  await visit(`${isolated}dist/app.html`, async (page) => {
    for (const worker of [false, true]) {
      const run = async (options) => cases.checkModel(await globalThis.load(options), "network");
      assert.equal((await page.evaluate(run, { threads: 2, worker })).threads, 2);
    }
    assert.equal(await page.locator("body").innerText(), "started");
  });
});

test("a missing or truncated file of weights is named", async () => {
  const names = JSON.parse(
    `[${readFileSync(`${site}/network.mjs`, "utf8").match(/"network\.w[^"]*"/g)}]`,
  );
  for (const name of names) cpSync(`${site}/${name}`, `${site}/copy/${name}`);
  const load = (worker) => check(isolated, { wasm: "copy/network.wasm", worker });
  await load(false);
  truncateSync(`${site}/copy/network.weights.1.bin`, 1000);
  for (const worker of [false, true])
    await assert.rejects(
      load(worker),
      /copy\/network.weights.1.bin: it is truncated.* 1000 of 4096/,
    );
  rmSync(`${site}/copy/network.weights.1.bin`);
  for (const worker of [false, true])
    await assert.rejects(load(worker), /copy\/network.weights.1.bin: the server answers 404/);
});

test("a picture goes from canvas to canvas, whatever holds it", async () => {
  const results = await evaluate(plain, async () => {
    const canvasOf = (pixels) => {
      const canvas = Object.assign(document.createElement("canvas"), { width: 518, height: 518 });
      canvas.getContext("2d").putImageData(pixels, 0, 0);
      return canvas;
    };
    const pixels = new ImageData(new Uint8ClampedArray(await cases.readBytes("picture.in")), 518);
    const want = await cases.readBytes("picture.out");
    const canvas = canvasOf(pixels);
    const file = await new Promise((resolve) => canvas.toBlob(resolve));
    const image = Object.assign(new Image(9, 9), { src: URL.createObjectURL(file) });
    await image.decode();
    const frame = new VideoFrame(canvas, { timestamp: 0 });
    const model = await cases.loadModel("picture");
    const results = {};
    for (const [name, x] of Object.entries({ canvas, pixels, file, image, frame })) {
      const { y } = await model.run({ x });
      const { data } = canvasOf(y).getContext("2d").getImageData(0, 0, 518, 518);
      const errors = want.map((byte, i) => Math.abs(byte - data[i])).filter(Boolean);
      results[name] = {
        worst: errors.reduce((a, b) => Math.max(a, b), 0),
        share: errors.length / want.length,
      };
    }
    frame.close();
    return results;
  });
  // A sum that falls next to a half may round either way.
  for (const [name, { worst, share }] of Object.entries(results))
    assert.ok(
      worst <= 1 && share < 1e-3,
      `${name}: ${share} of the bytes differ, by up to ${worst}`,
    );
});

test("a picture is cropped and scaled only on request", () =>
  visit(plain, async (page) => {
    // Red, green, green, blue, side by side. The model gives the negative.
    const colours = (options) =>
      page.evaluate(async (options) => {
        const context = new OffscreenCanvas(160, 40).getContext("2d");
        for (const [i, colour] of ["#f00", "#0f0", "#0f0", "#00f"].entries()) {
          context.fillStyle = colour;
          context.fillRect(40 * i, 0, 40, 40);
        }
        const model = await cases.loadModel("negative");
        const corners = async (x) => {
          const { y } = await model.run({ x }, options);
          const at = (row, column) =>
            [0, 1, 2].map((c) => 255 - y.data[4 * (row * y.width + column) + c]);
          return `${y.width}x${y.height} ${at(0, 0)} ${at(y.height / 2, 0)} ${at(y.height / 2, y.width - 1)}`;
        };
        return [await corners(context.canvas), await corners(context.getImageData(0, 0, 160, 40))];
      }, options);
    const size = { width: 32, height: 32 };
    for (const [options, want] of [
      [{}, "160x40 255,0,0 255,0,0 0,0,255"],
      [{ size, fit: "fill" }, "32x32 255,0,0 255,0,0 0,0,255"],
      [{ size, fit: "cover" }, "32x32 0,255,0 0,255,0 0,255,0"],
      [{ size, fit: "contain" }, "32x32 0,0,0 255,0,0 0,0,255"],
      [{ crop: { x: 100, y: 0, width: 40, height: 20 } }, "40x20 0,255,0 0,255,0 0,0,255"],
    ])
      assert.deepEqual(await colours(options), [want, want]);
    await assert.rejects(colours({ size }), /expected a picture of 32x32, but got 160x40.*fit/);
    await assert.rejects(colours({ fit: "crop" }), /fit must be "fill" or/);
  }));
