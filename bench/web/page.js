// The benchmark's side in the browser. Each engine is a function that runs a model on fixed inputs.
const TURN_MILLISECONDS = 30;
const WARMING_MILLISECONDS = 1000; // For the browser's optimizer, which both engines need.

async function readTensors(folder, tensors) {
  const read = async ({ name, type, dims, file }) => {
    const bytes = await (await fetch(`${folder}/${file}`)).arrayBuffer();
    return [
      name,
      { type, dims, data: new (type === "int64" ? BigInt64Array : Float32Array)(bytes) },
    ];
  };
  return Object.fromEntries(await Promise.all(tensors.map(read)));
}

const ENGINES = {
  async onnxcc(folder, inputs, { device, threads }) {
    const { load } = await import(`${folder}/model.mjs`);
    const model = await load({ device, threads });
    return () => model.run(inputs);
  },
  // Its smallest build that has the back end.
  async "onnxruntime-web"(folder, inputs, { device, threads }) {
    const ort = await import(`/onnxruntime-web/ort.${device}.bundle.min.mjs`);
    ort.env.wasm.numThreads = threads;
    const session = await ort.InferenceSession.create(`${folder}/model.onnx`, {
      executionProviders: [device],
    });
    const feeds = {};
    for (const [name, { type, data, dims }] of Object.entries(inputs))
      feeds[name] = new ort.Tensor(type, data, dims);
    return () => session.run(feeds);
  },
};

function check(engine, outputs, expected, tolerance) {
  for (const [name, want] of Object.entries(expected)) {
    const got = outputs[name];
    const largest = want.data.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
    const error = want.data.reduce((most, x, i) => Math.max(most, Math.abs(x - got.data[i])), 0);
    if (`${got.dims}` !== `${want.dims}` || !(error <= tolerance * largest))
      throw new Error(`${engine} has ${name} wrong by ${error / largest} of its largest value`);
  }
}

export async function nameAdapter() {
  const { info } = await navigator.gpu.requestAdapter();
  return info.description || `${info.vendor} ${info.architecture}`;
}

/** Seconds from the import to the first result. */
export async function timeStart(model, engine) {
  const inputs = await readTensors(`/${model.name}`, model.inputs);
  const start = performance.now();
  await (await ENGINES[engine](`/${model.name}`, inputs, { device: "wasm", threads: 1 }))();
  return (performance.now() - start) / 1000;
}

/** The mean seconds of a short burst of runs; the clock is too coarse for one. */
async function takeTurn(run) {
  const start = performance.now();
  let count = 0;
  for (; performance.now() - start < TURN_MILLISECONDS; count++) await run();
  return (performance.now() - start) / count / 1000;
}

/** The times of each entrant, an engine and its options, round by round. */
export async function interleave(model, entrants, seconds, leastRounds) {
  const inputs = await readTensors(`/${model.name}`, model.inputs);
  const expected = await readTensors(`/${model.name}`, model.outputs);
  const runs = [];
  for (const [engine, options] of entrants) {
    const run = await ENGINES[engine](`/${model.name}`, inputs, options);
    const warm = performance.now() + WARMING_MILLISECONDS;
    check(engine, await run(), expected, model.tolerance);
    while (performance.now() < warm) await run();
    runs.push(run);
  }
  const times = runs.map(() => []);
  const end = performance.now() + 1000 * seconds;
  for (let round = 0; round < leastRounds || performance.now() < end; round++) {
    for (let turn = 0; turn < runs.length; turn++) {
      const entrant = (round + turn) % runs.length;
      times[entrant].push(await takeTurn(runs[entrant]));
    }
  }
  return times;
}
