// For tests/runtime/test_ports.py, which has the models: node ports.js FOLDER
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";

async function open(name, options) {
  const { load } = await import(pathToFileURL(`${process.argv[2]}/${name}.mjs`));
  return load({ threads: 1, ...options });
}

const vector = (data) => ({ data, dims: [data.length] });
const names = (infos) => infos.map(({ name }) => name);

const classifier = await open("classifier", { worker: true });
const inputs = {
  x: { data: Float32Array.of(0, 1, 2, 3, 0.25, -1, 1, 1, 1), dims: [3, 3] },
  a: vector(["Oslo", "Li\0ma", "Lyon"]),
  b: vector(["Oslo", "Kraków", ""]),
};
const [usual, raised] = await Promise.all([
  classifier.run(inputs),
  classifier.run({ ...inputs, a: vector(["p", "q", ""]), threshold: Float32Array.of(5) }),
]);
assert.deepEqual(usual.chosen, { type: "string", data: ["both", "Li\0ma", "Lyon"], dims: [3] });
assert.deepEqual(raised.chosen.data, ["p", "q", "both"]);
assert.deepEqual(usual.code.data, BigInt64Array.of(-1n, 2n, 3n));
assert.deepEqual([usual.over.data[1], raised.over.data[1], usual.scores.dims], [1, 0, [3, 3]]);
assert.deepEqual(names(classifier.inputs), ["x", "a", "b"]);
assert.deepEqual(names(classifier.overridableInputs), ["threshold"]);
assert.deepEqual(
  [classifier.inputs[1].type, classifier.metadata.producerName],
  ["string", "maker"],
);
await assert.rejects(classifier.run({ ...inputs, w: inputs.x }), /"w" is compiled in/);
await assert.rejects(classifier.run({ ...inputs, a: vector(["p", 1, "q"]) }), TypeError);
await assert.rejects(classifier.run({ ...inputs, a: vector(Int32Array.of(0, 0, 0)) }), TypeError);
classifier.dispose();

const containers = await open("containers");
const rows = [
  { data: Float32Array.of(1, 2, 3, 4), dims: [2, 2] },
  { data: Float32Array.of(5, 6), dims: [1, 2] },
];
const texts = [{ type: "string", data: ["p"], dims: [] }];
const extra = vector(BigInt64Array.of(4n));
const full = await containers.run({ rows, extra, counts: new Map([["b", 2]]), texts });
assert.deepEqual(full.doubled[1], { type: "float32", data: Float32Array.of(10, 12), dims: [1, 2] });
assert.deepEqual([full.total.data[0], [...full.vector.data], full.echo], [-4n, [0, 2], texts]);
assert.deepEqual(
  full.mixed.map(({ dims }) => dims),
  [[2, 2], [1, 2], []],
);
const empty = await containers.run({ rows: [], counts: { a: 3, z: 1 }, extra: null });
assert.deepEqual([empty.doubled, empty.total.data[0], empty.echo], [[], 7n, null]);
assert.deepEqual([...empty.vector.data], [3, 0]);
assert.deepEqual(
  containers.inputs.map(({ kind }) => kind),
  ["sequence", undefined, "map", "sequence"],
);
await assert.rejects(containers.run({ rows: rows[0], counts: {} }), TypeError);
await assert.rejects(containers.run({ rows: [vector(rows[1].data)], counts: {} }), RangeError);
await assert.rejects(containers.run({ rows, counts: { a: "3" } }), TypeError);
containers.dispose();

const { labels } = classifier.outputs[3];
console.log(JSON.stringify({ labels, properties: classifier.metadata.properties }));
