/* What codegen/wasm/loader.c writes for the runtime, and what the runtime's files share. */
import type { Progress, Source, Tensor, TensorInfo } from "./api.js";

export interface Port extends TensorInfo {
  dimsSlot: number;
  bytesSlot: number;
}

export interface BundleFile {
  name: string;
  /** The stamp's included. */
  bytes: number;
  /** The text that the file ends with. */
  stamp: string;
}

/** Slots, segments and errors are as in ir/program.h. */
export interface Plan {
  inputs: Port[];
  outputs: Port[];
  errors: { message: string; slots: number[] }[];
  frameSlots: number;
  weightsAddress: number;
  /** Those in the files, and then those that the module derives from them at load. */
  weightBytes: number;
  usesThreads: boolean;
  /** The code, and then the weights. */
  files: BundleFile[];
}

/** Its functions spell out their URLs in the way that bundlers recognize. */
export interface Bundle {
  plan: Plan;
  urls(): URL[];
  newWorker(): Worker;
}

export interface EngineOptions {
  /** One for each of the plan's files, with no relative URL. */
  sources: Source[];
  threads?: number;
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
}

/** Runs tensors that have been checked, in graph order, one run at a time. */
export interface Engine {
  threads: number;
  reason: string;
  run(inputs: Tensor[]): Tensor[] | Promise<Tensor[]>;
  dispose(): void;
}

/** A worker that answers one request at a time. */
export interface Remote {
  ask(request: object, transfer?: ArrayBuffer[]): Promise<unknown>;
  stop(): void;
}

/** A kernel or a segment, as codegen/wasm/printer.h describes them. */
export type Exported = (...integers: number[]) => number;
