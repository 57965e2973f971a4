// Runs the steps that a test wrote to a folder, with a reset between their two lists, and a
// cut of the caches before each step that has a length:
//     node state.js FOLDER BACKEND [MODEL [SEED]]
import { pathToFileURL } from "node:url";
import { launchChromium, serve } from "../../bench/web/browser.js";

const [folder, device, name = "decoder", seedText] = process.argv.slice(2);
const seed = seedText && Number(seedText);

async function checkSteps({ helpers, name, options }) {
  const { compare, loadModel, readCases } = await import(helpers);
  const model = await loadModel(name, options);
  // All start at once, so that only the order of the calls can keep them in order.
  const check = async ({ length, inputs, outputs }) => {
    const cut = Number.isInteger(length) && model.truncate(length);
    compare((await Promise.all([model.run(inputs), cut]))[0], outputs);
  };
  const refuseCut = async (length) => {
    const error = await model.truncate(length).catch((reason) => reason);
    if (!/^cannot truncate/.test(error?.message))
      throw new Error(`a cut to ${length} gave ${error}`);
  };
  const [first, second] = [await readCases("first"), await readCases("second")];
  const checks = [...first.map(check), refuseCut(1000), refuseCut(-1)];
  model.reset();
  checks.push(refuseCut(1));
  await Promise.all([...checks, ...second.map(check)]).finally(model.dispose);
}

if (device === "webgpu") {
  const { url } = await serve(folder, { isolated: false });
  const browser = await launchChromium({ webgpu: true });
  const page = await browser.newPage();
  await page.goto(url);
  await page
    .evaluate(checkSteps, { helpers: "/cases.js", name, options: { device, seed } })
    .finally(() => browser.close());
} else {
  const helpers = pathToFileURL(`${folder}/cases.js`);
  for (const worker of [false, true])
    await checkSteps({ helpers, name, options: { worker, seed } });
}
