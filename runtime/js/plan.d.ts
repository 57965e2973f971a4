/* What codegen/wasm/loader.c writes for the runtime, and what the runtime's files share. */
import type {
  Backend,
  CompiledModule,
  LoadOptions,
  Progress,
  Source,
  Tensor,
  TensorInfo,
} from "./api.js";

/** A plain tensor, as in ir/boundary.h. A string is an int32. */
export interface Port extends TensorInfo {
  part?: "elements" | "values" | "shapes" | "keys" | "presence";
  holdsStrings?: true;
  defaultBytes?: number[];
  dimsSlot: number;
  bytesSlot: number;
  /** Only for an output whose rank depends on the run. */
  rankSlot?: number;
}

export interface BundleFile {
  name: string;
  /** The stamp's included. */
  bytes: number;
  /** The text that the file ends with. */
  stamp: string;
}

/** Slots, segments and errors are as in ir/kernel/program.h. */
export interface Plan {
  inputs: Port[];
  outputs: Port[];
  errors: { message: string; slots: number[] }[];
  frameSlots: number;
  keptSlots: number;
  lengthSlots: number[];
  truncationRefusal?: string;
  weightsAddress: number;
  /** Those in the files, and then those that the module derives from them at load. */
  weightBytes: number;
  /** The most that a run needs besides, and that each of its threads does; absent without a bound. */
  runBytes?: number;
  scratchBytes?: number;
  usesThreads: boolean;
  draws: boolean;
  /** The code, and then the weights. */
  files: BundleFile[];
  /** Where the file of code lists its multiply-adds, from and to. */
  multiplyAdds: [number, number];
}

/** The model as it was compiled for one back end. All share the file of code. */
export interface Build {
  plan: Plan;
  urls(): URL[];
}

/** Its functions spell out their URLs in the way that bundlers recognize. */
export interface Bundle {
  /** Those that it was not compiled for are absent. */
  backends: Record<Backend, Build>;
  /** The keys of the metadata are as in `onnxcc inspect --json`. */
  boundary: { strings: string[]; foldedInputs: string[]; metadata: object };
  /** The name of the loader's file, and the text of helper.js. */
  name: string;
  helper: string;
  createEngine(bundle: Bundle, options: EngineOptions): Promise<Engine>;
  newWorker(): Worker;
}

/** What codegen/wasm/webgpu.c writes into the section "webgpu.dispatches". */
export interface Dispatches {
  /** `writes` has an entry for each buffer but the status. */
  shaders: {
    name: string;
    code: string;
    writes: boolean[];
    hasStatus: boolean;
    parameters: number;
  }[];
  /** A region is a RegionKind and a number. */
  launches: { shader: number; regions: [number, number][] }[];
  weights: { name: string; offset: number; bytes: number }[];
  arenaSlots: number[];
}

export interface Download extends Pick<LoadOptions, "fetch"> {
  cache?: RequestCache;
}

export interface EngineOptions
  extends Download,
    Pick<
      LoadOptions,
      "device" | "gpuDevice" | "threads" | "relaxedSimd" | "seed" | "onProgress" | "signal"
    > {
  /** For each back end that may be chosen: one for each of its files, with no relative URL. */
  sources: Record<Backend, (Source | CompiledModule)[]>;
}

/** Runs tensors that have been checked, in graph order, one run at a time. */
export interface Engine {
  backend: Backend;
  threads: number;
  reason: string;
  run(inputs: Tensor[], resets: boolean): Tensor[] | Promise<Tensor[]>;
  /** With `resets`, the next run will empty the caches, so they count as empty. */
  truncate(length: number, resets: boolean): void | Promise<void>;
  dispose(): void;
}

/** What a model has under Symbol.for("onnxcc.ports"), through which the command runs it. */
export interface Ports {
  inputs: Port[];
  run(inputs: unknown[]): Promise<Tensor[]>;
}

/** A worker that answers one request at a time. */
export interface Remote {
  ask(request: object, transfer?: ArrayBuffer[]): Promise<unknown>;
  stop(): void;
}

/** What a worker sends besides its answers. */
export interface Notice {
  progress?: Progress;
  wanted?: { url: string; reply: MessagePort };
}

/** What the threads of a pool have in common. */
export interface Shared {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  control: Int32Array;
  threads: number;
}

/** A kernel or a segment, as codegen/wasm/printer.h describes them. */
export type Exported = (...integers: number[]) => number;
