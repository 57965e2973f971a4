// Stored cases, for Node and for pages alike. tests/codegen/test_wasm.py writes them beside the bundles.
const ARRAYS = { float32: Float32Array, int64: BigInt64Array, uint8: Uint8Array };

const urlOf = (name) => new URL(encodeURIComponent(name), import.meta.url);

export async function readBytes(name) {
  const url = urlOf(name);
  if (url.protocol === "file:")
    return (await import(/* webpackIgnore: true */ "node:fs")).readFileSync(url);
  return new Uint8Array(await (await fetch(url)).arrayBuffer());
}

function revive(_, value) {
  const convert = value?.type === "int64" ? BigInt : Number;
  return value?.dims ? { ...value, data: ARRAYS[value.type].from(value.data, convert) } : value;
}

/** A list of { inputs, outputs }. */
export async function readCases(name) {
  return JSON.parse(new TextDecoder().decode(await readBytes(`${name}.json`)), revive);
}

export function compare(got, want) {
  for (const [name, { type, dims, data }] of Object.entries(want)) {
    const limit =
      type === "float32" ? 1e-4 * data.reduce((most, x) => Math.max(most, Math.abs(x)), 0) : 0;
    const wrong = data.findIndex((x, i) => !(Math.abs(Number(x - got[name].data[i])) <= limit));
    if (got[name].type !== type || `${got[name].dims}` !== `${dims}`)
      throw new Error(`${name} is ${got[name].type} [${got[name].dims}], not ${type} [${dims}]`);
    if (wrong >= 0)
      throw new Error(`${name}[${wrong}] is ${got[name].data[wrong]}, not ${data[wrong]}`);
  }
}

/** Starts all of a model's cases at once, and throws unless each is right. */
async function checkAll(model, cases) {
  const check = async ({ inputs, outputs }) => compare(await model.run(inputs), outputs);
  await Promise.all(cases.map(check));
  return { backend: model.backend, threads: model.threads, reason: model.reason };
}

export const checkModel = async (model, name) => checkAll(model, await readCases(name));
/** For the cases as a bundler imports their file. */
export const checkCases = (model, stored) =>
  checkAll(model, JSON.parse(JSON.stringify(stored), revive));

export async function loadModel(name, options) {
  const { load } = await import(
    /* @vite-ignore */ /* webpackIgnore: true */ urlOf(`${name}.mjs`).href
  );
  return load(options);
}

export async function loadAndCheck(name, options) {
  const model = await loadModel(name, options);
  return checkModel(model, name).finally(model.dispose);
}
