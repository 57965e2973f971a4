// Must compile against the types of the bundles that tests/codegen/test_wasm.py puts beside it.
import { Tensor } from "onnxruntime-web";
import { load, type Model } from "./lookup.mjs";
import { load as loadPicture } from "./picture.mjs";

const model: Model = await load({ threads: 1, onProgress: ({ loaded, total }) => loaded / total });
const x = { data: new Float32Array(6), dims: [2, 3] };
const ids = new BigInt64Array(2);
export const y: Float32Array = (await model.run({ x, ids })).y.data;
await model.run({ x: new Tensor("float32", x.data, x.dims), ids });
declare const unknown: Tensor;
await model.run({ x: unknown, ids });
await load({ wasm: new WebAssembly.Module(new ArrayBuffer(0)), fetch });

// @ts-expect-error: an input is missing
await model.run({ x });
// @ts-expect-error: the shape of x varies
await model.run({ x: x.data, ids });
// @ts-expect-error: ids has 64 bits
await model.run({ x, ids: new Int32Array(2) });
// @ts-expect-error: there is no such output
(await model.run({ x, ids })).z;

const canvas = document.createElement("canvas");
export const picture: ImageData = (await (await loadPicture()).run({ x: canvas }, { fit: "cover" }))
  .y;
