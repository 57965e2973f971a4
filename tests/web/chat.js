// node chat.js URL FOLDER SUGGESTED TYPED: talks to the page of examples/chat, and prints the
// beginnings of its replies as JSON.
import assert from "node:assert/strict";
import { launchChromium } from "../../bench/web/browser.js";

const [url, folder, suggested, typed] = process.argv.slice(2);
const browser = await launchChromium();
try {
  const page = await browser.newPage({ viewport: { width: 900, height: 640 } });
  page.setDefaultTimeout(300_000);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  const press = (name) => page.getByRole("button", { name }).click();
  const ask = async (message) => {
    await page.getByLabel("Message", { exact: true }).fill(message);
    await page.keyboard.press("Enter");
  };
  const hearAndStop = async (number) => {
    const reply = page.locator(".assistant p").nth(number);
    await reply.filter({ hasText: /(\S+\s+){12}/ }).waitFor();
    await press("Stop");
    await page.locator("[data-state=idle]").waitFor();
    return reply.textContent();
  };

  await page.goto(url);
  await page.locator("[data-state=idle], [data-state=failed]").waitFor();
  assert.equal(await page.locator("#failed code").textContent(), "");
  await page.screenshot({ path: `${folder}/welcome.png` });
  await press(suggested);
  const first = await hearAndStop(0);
  await ask(typed);
  const second = await hearAndStop(1);
  await page.screenshot({ path: `${folder}/chat.png` });

  await press("New chat");
  await page.getByText("A language model in this tab").waitFor();
  await ask(suggested);
  console.log(JSON.stringify([first, second, await hearAndStop(0)]));
  assert.deepEqual(errors, []);
} finally {
  await browser.close();
}
