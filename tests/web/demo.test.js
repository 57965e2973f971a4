// The page of --demo, used as a visitor uses it. tests/codegen/test_demo.py prepares the folder.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { launchChromium, serve } from "../../bench/web/browser.js";

const site = process.env.SITE;
const { url } = await serve(site, { isolated: false });
const browser = await launchChromium({
  flags: ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"],
});
after(() => browser.close());
const TYPES = { png: "image/png", jpg: "image/jpeg", wav: "audio/wav" };

/** On a phone's screen, which the page must not overflow. */
async function visit(name, use) {
  const page = await browser.newPage({ viewport: { width: 360, height: 740 } });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.setDefaultTimeout(60000);
  await page.goto(`${url}${name}.html`);
  await page.getByText(/^(Done|Failed)/).waitFor();
  await use(page);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await page.screenshot({ path: `${site}/${name}-phone.png`, fullPage: true });
  await page.setViewportSize({ width: 1100, height: 760 });
  await page.screenshot({ path: `${site}/${name}-desktop.png` });
  await page.close();
  assert.deepEqual(errors, []);
}

/** Gives the page's status once it has dealt with the file. */
async function drop(page, name) {
  const bytes = readFileSync(`${site}/${name}`).toString("base64");
  await page.evaluate(
    ([name, type, bytes]) => {
      const dataTransfer = new DataTransfer();
      const contents = Uint8Array.from(atob(bytes), (letter) => letter.charCodeAt(0));
      dataTransfer.items.add(new File([contents], name, { type }));
      document.getElementById("status").textContent = "";
      const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
      document.getElementById("drop").dispatchEvent(event);
    },
    [name, TYPES[name.split(".").at(-1)] ?? "", bytes],
  );
  return page.getByText(/^(Done|Failed)/).innerText();
}

const topClass = (page) => page.locator("#outputs li span").first().innerText();
const expected = JSON.parse(readFileSync(`${site}/expected.json`));

for (const [name, { file, label }] of Object.entries(expected.classifiers))
  test(`${name} names what is in ${file}`, () =>
    visit(name, async (page) => {
      assert.equal(await drop(page, file), "Done.");
      assert.equal(await topClass(page), label);
      assert.match(await page.locator("#facts").innerText(), /Back end\s+wasm.*run\s+[\d.]+ ms/s);
    }));

for (const name of expected.negatives ?? [])
  test(`${name} shows the picture that it gives`, () =>
    visit(name, async (page) => {
      await drop(page, "halves.png");
      const ends = await page.locator("#outputs canvas").evaluate((canvas) => {
        const at = (x) => [...canvas.getContext("2d").getImageData(x, 9, 1, 1).data];
        return [canvas.width, canvas.height, at(3), at(canvas.width - 3)];
      });
      assert.deepEqual(ends, [128, 64, [0, 255, 255, 255], [255, 255, 0, 255]]);
    }));

if (expected.negatives) {
  test("an array is read as numpy saves it, and a wrong file is explained", () =>
    visit("digits", async (page) => {
      assert.match(
        await drop(page, "tone.wav"),
        /^Failed: tone.wav: the model has no input for it/,
      );
      assert.match(await drop(page, "wrong.npy"), /^Failed: .*expected dims \[1, 1, 28, 28\]/);
      assert.equal(await drop(page, "seven.npy"), "Done.");
      assert.equal(await topClass(page), "<b>seven</b>");
    }));

  test("a sound is resampled, and its result is plotted", () =>
    visit("louder", async (page) => {
      await drop(page, "tone.wav");
      assert.match(
        await page.locator("#outputs").innerText(),
        /8,000 values from -(0\.9|1)\S* to (0\.9|1)/,
      );
      assert.equal(await page.locator("#outputs svg").count(), 1);
    }));

  test("the camera runs frame after frame, until it is stopped", () =>
    visit("negative", async (page) => {
      await page.getByRole("button", { name: "Use the camera" }).click();
      await page.getByText("This frame").waitFor();
      const frame = () => document.querySelector("#outputs canvas").toDataURL();
      const first = await page.evaluate(frame);
      await page.waitForFunction(`(${frame})() !== ${JSON.stringify(first)}`);
      await page.getByRole("button", { name: "Stop the camera" }).click();
      await page.getByText("Done.").waitFor();
    }));
}
