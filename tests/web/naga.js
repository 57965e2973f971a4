// Run by Deno, whose WebGPU checks WGSL with naga, as Firefox does. Prints what it finds wrong.
const { Deno } = globalThis;
const module = await WebAssembly.compile(await Deno.readFile(Deno.args[0]));
const [json] = WebAssembly.Module.customSections(module, "webgpu.dispatches");
const { shaders } = JSON.parse(new TextDecoder().decode(json));
const device = await (await navigator.gpu.requestAdapter()).requestDevice();

async function faultOf(code) {
  device.pushErrorScope("validation");
  const compute = { module: device.createShaderModule({ code }) };
  device.createComputePipeline({ layout: "auto", compute });
  return (await device.popErrorScope())?.message;
}

if (!(await faultOf("@compute @workgroup_size(1) fn main() { let x: i32 = 1.5; }")))
  throw new Error("a wrong shader passes");
for (const { name, code } of shaders) {
  const fault = await faultOf(code);
  if (fault) console.log(`${name}: ${fault}`);
}
console.log(`${shaders.length} checked`);
Deno.exit();
