// The benchmark's side in the browser. Its engines are as the Runner of __init__.py.
const rowOf = (numbers) => ({
  data: BigInt64Array.from(numbers, BigInt),
  dims: [1, numbers.length],
});

const ENGINES = {
  async onnxcc(_, { threads }) {
    const model = await (await import("/model.mjs")).load({ threads });
    return { truncate: model.truncate, run: async (inputs) => (await model.run(inputs)).logits };
  },

  // Its WebAssembly back end cannot keep a tensor between runs, so each gives new caches.
  async "onnxruntime-web"(decoder, { threads, externalData, settings }) {
    const ort = await import("/onnxruntime-web/ort.wasm.bundle.min.mjs");
    ort.env.wasm.numThreads = threads;
    const session = await ort.InferenceSession.create("/model.onnx", {
      executionProviders: ["wasm"],
      externalData: externalData.map((path) => ({ path, data: `/${path}` })),
      extra: settings,
    });
    const { heads, head_size: size } = decoder;
    const frontOf = (cache, length) => {
      const data = new Float32Array(heads * length * size);
      for (let head = 0; head < heads && length; head++) {
        const start = head * cache.dims[2] * size;
        data.set(cache.data.subarray(start, start + length * size), head * length * size);
      }
      return new ort.Tensor(data, [1, heads, length, size]);
    };
    const feeds = {};
    return {
      truncate(length) {
        for (const past of Object.values(decoder.caches))
          feeds[past] = frontOf(feeds[past], length);
      },
      async run(inputs) {
        for (const [name, { data, dims }] of Object.entries(inputs))
          feeds[name] = new ort.Tensor(data, dims);
        const outputs = await session.run(feeds);
        for (const [present, past] of Object.entries(decoder.caches))
          feeds[past] = outputs[present];
        return outputs.logits;
      },
    };
  },
};

let decoder;
let engine;

export async function load(name, description, options) {
  decoder = description;
  engine = await ENGINES[name](decoder, options);
}

/** The seconds of the runs, and the last logits of each in base64. */
export async function takeTurn(past, runs) {
  await engine.truncate(past);
  const rows = [];
  const start = performance.now();
  for (const tokens of runs) {
    const offered = {
      input_ids: rowOf(tokens),
      attention_mask: rowOf(Array(past + tokens.length).fill(1)),
      position_ids: rowOf(tokens.map((_, i) => past + i)),
    };
    const inputs = Object.fromEntries(decoder.inputs.map((name) => [name, offered[name]]));
    rows.push((await engine.run(inputs)).data.slice(-decoder.vocabulary));
    past += tokens.length;
  }
  const seconds = (performance.now() - start) / 1000;
  return [seconds, rows.map((row) => new Uint8Array(row.buffer).toBase64())];
}
