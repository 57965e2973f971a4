// Runs a bundle for tests/harness/sessions.py: a line of JSON in, a line out, with data in base64.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const ARRAYS = { float32: Float32Array, int64: BigInt64Array };

function decode(_, value) {
  if (!value.dims) return value;
  const { buffer } = new Uint8Array(Buffer.from(value.data, "base64"));
  return { dims: value.dims, data: new ARRAYS[value.type](buffer) };
}

function encode({ type, dims, data }) {
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  return { type, dims, data: bytes.toString("base64") };
}

const { load } = await import(pathToFileURL(process.argv[2]));
const model = await load({ threads: 1 });
for await (const line of createInterface({ input: process.stdin })) {
  const outputs = await model.run(JSON.parse(line, decode));
  console.log(JSON.stringify(model.outputs.map(({ name }) => encode(outputs[name]))));
}
model.dispose();
