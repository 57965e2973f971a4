// node host.js FOLDER: makes each line of JSON a call of page.js in Chromium, and prints its result.
import { createInterface } from "node:readline";
import { launchChromium, serve } from "../web/browser.js";

const { url } = await serve(process.argv[2], { isolated: true });
const browser = await launchChromium();
try {
  const page = await browser.newPage();
  await page.goto(url);
  for await (const line of createInterface({ input: process.stdin })) {
    const result = await page.evaluate(
      async ({ script, call: [name, ...values] }) => (await import(script))[name](...values),
      { script: "/page.js", call: JSON.parse(line) },
    );
    console.log(JSON.stringify(result ?? null));
  }
} finally {
  await browser.close();
}
