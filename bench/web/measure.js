// node measure.js FOLDER DEVICE < REQUEST: makes each call of page.js in a fresh page, and prints the results.
import { json } from "node:stream/consumers";
import { launchChromium, serve } from "./browser.js";

const calls = /** @type {[string, ...unknown[]][]} */ (await json(process.stdin));
const { url } = await serve(process.argv[2], { isolated: true });
const browser = await launchChromium({ webgpu: process.argv[3] === "webgpu" });
try {
  const results = [];
  for (const call of calls) {
    const page = await browser.newPage();
    await page.goto(url);
    results.push(
      await page.evaluate(
        async ({ script, call: [name, ...values] }) => (await import(script))[name](...values),
        { script: "/page.js", call },
      ),
    );
    await page.close();
  }
  console.log(JSON.stringify(results));
} finally {
  await browser.close();
}
