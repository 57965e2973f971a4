// Runs the page at each address on its input, until that ends. See tests/harness/browser.py.
// It only imports the page's script, since going to the page would cost more than all the rest.
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { launchChromium, serve } from "../../bench/web/browser.js";

/** A page never lets go of a module. */
const CASES_A_PAGE = 200;

const { url } = await serve(fileURLToPath(new URL(".", import.meta.url)), { isolated: false });
const browser = await launchChromium({ webgpu: true });
let [page, casesLeft] = [undefined, 0];

async function renewPage() {
  await page?.close();
  page = await browser.newPage();
  page.on("crash", () => {
    casesLeft = 0;
  });
  await page.goto(url);
  casesLeft = CASES_A_PAGE;
}

await renewPage();
console.log("ready");
for await (const address of createInterface({ input: process.stdin })) {
  if (casesLeft-- <= 0) await renewPage();
  await page.evaluate((script) => void import(script), `${address}page.mjs`);
}
await browser.close();
