/** A file: its URL (in Node, also its path), or its contents. */
export type Source = string | URL | ArrayBuffer | ArrayBufferView | Blob;

/** A WebAssembly.Module, as a host gives it that compiles no code itself. */
export interface CompiledModule {
  readonly [Symbol.toStringTag]?: "WebAssembly.Module";
}

export type Backend = "wasm" | "webgpu";

export interface LoadOptions {
  /** Where to run. `load` rejects if it cannot. The default is the best that is available. */
  device?: Backend;
  /** A GPUDevice to run on, instead of one that `load` opens. */
  gpuDevice?: { readonly queue: object };
  /**
   * How many threads a run uses, the caller's included. `load` rejects if it cannot give them. The
   * default is one for each core, up to 8, or one where threads are impossible or would not pay.
   */
  threads?: number;
  /**
   * Whether to fuse multiply-adds, which is faster and changes the last bits. With `true`, `load`
   * rejects in an engine without relaxed SIMD. The default is wherever the engine has it.
   */
  relaxedSimd?: boolean;
  /**
   * For a model that draws random numbers: each run draws new ones, and models with the same seed
   * draw the same. From 0 to 2^64 - 1. Without a seed they come from the system.
   */
  seed?: number | bigint;
  /** Runs the model in a worker, so that a long run does not block the calling thread. */
  worker?: boolean;
  /** The .wasm file. The default is beside this module. */
  wasm?: Source | CompiledModule;
  /** The files of weights, in order. The default is beside the .wasm file. */
  weights?: Source | readonly Source[];
  /** Fetches each file in place of the global one, so that it can cache or add credentials. */
  fetch?: (url: string, init: RequestInit) => Response | Promise<Response>;
  /** Called as the weights arrive. */
  onProgress?: (progress: Progress) => void;
  /** Cancels the loading. */
  signal?: AbortSignal;
}

/** In bytes. */
export interface Progress {
  loaded: number;
  total: number;
}

export interface RunOptions {
  /** For a picture of the wrong size: stretch it, crop its middle, or pad it with black. */
  fit?: "fill" | "cover" | "contain";
  /** The part of each picture to use, in its own pixels. */
  crop?: { x: number; y: number; width: number; height: number };
  /** What to fit pictures to, where the model takes several sizes. The default is their own. */
  size?: { width: number; height: number };
  /** Gives pictures as tensors of bytes instead of as ImageData. */
  raw?: boolean;
}

/** What holds the elements of each type. Those that JavaScript lacks are given by their bits. */
export interface Elements {
  bool: Uint8Array;
  int8: Int8Array;
  uint8: Uint8Array;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  uint64: BigUint64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  float32: Float32Array;
  float64: Float64Array;
  float8e4m3fn: Uint8Array;
  float8e4m3fnuz: Uint8Array;
  float8e5m2: Uint8Array;
  float8e5m2fnuz: Uint8Array;
  float8e8m0: Uint8Array;
  // Each of these is the low bits of a byte of its own.
  int2: Uint8Array;
  uint2: Uint8Array;
  int4: Uint8Array;
  uint4: Uint8Array;
  float4e2m1: Uint8Array;
  float6e2m3: Uint8Array;
  float6e3m2: Uint8Array;
}

export type ElementType = keyof Elements;

/** Elements in row-major order. A result belongs to the caller. */
export interface Tensor<Type extends ElementType = ElementType> {
  type: Type;
  data: Elements[Type];
  dims: number[];
}

/** An input. A Tensor fits, and so does one of onnxruntime-web. */
export interface TensorLike<Type extends ElementType = ElementType> {
  readonly data: Elements[Type] | (Type extends "uint8" ? Uint8ClampedArray : never);
  readonly dims: readonly number[];
}

/** A tensor of onnxruntime-web whose type TypeScript does not know, such as a result of its own. */
export interface OrtTensor {
  readonly location: string;
  readonly data: unknown;
  readonly dims: readonly number[];
}

/** An input that is a map. An object serves too, and a number for a bigint. */
export type MapLike<Key, Value> =
  | ReadonlyMap<
      Key extends bigint ? Key | number : Key,
      Value extends bigint ? Value | number : Value
    >
  | Readonly<Record<string, Value extends bigint ? Value | number : Value>>;

export interface TensorInfo {
  readonly name: string;
  readonly type: ElementType;
  /** A number where the size is fixed, and otherwise a name or a formula. */
  readonly dims: readonly (number | string)[];
  /** The range of each dimension. */
  readonly min: readonly number[];
  readonly max: readonly number[];
  /** How its pixels are stored, if it was compiled with --image or --image-output. */
  readonly image?: "gray" | "rgb" | "rgba";
  /** With --io quantized, each integer q stands for scale * (q - zeroPoint). */
  readonly scale?: number;
  readonly zeroPoint?: number;
  /** For the matrix that a ZipMap gives: the key of each column. */
  readonly labels?: readonly string[] | readonly number[];
  /** If it is an Array of tensors of this type, or a Map to elements of it. It then has no dims. */
  readonly kind?: "sequence" | "map";
  readonly keyType?: ElementType;
  /** An optional is null when it is empty, and such an input may be left out. */
  readonly optional?: true;
}

/** What the ONNX file says of itself. */
export interface Metadata {
  readonly producerName: string;
  readonly producerVersion: string;
  readonly domain: string;
  readonly version: number | null;
  readonly description: string;
  readonly graphName: string;
  readonly graphDescription: string;
  /** Its metadata_props. */
  readonly properties: Readonly<Record<string, string>>;
}

export interface ModelOf<Inputs, Outputs> {
  /** What really runs. */
  readonly backend: Backend;
  readonly threads: number;
  /** Why it has this back end and these threads. */
  readonly reason: string;
  readonly inputs: readonly TensorInfo[];
  /** The inputs that have a default, which `run` also takes. */
  readonly overridableInputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  readonly metadata: Metadata;
  /** Rejects a wrong name or type with a TypeError, and a wrong shape or index with a RangeError. */
  run(inputs: Inputs, options?: RunOptions): Promise<Outputs>;
  /**
   * For the runs that follow, returns the states of --state to how they were at first, and starts
   * over the numbers of random nodes that have a `seed` attribute.
   */
  reset(): void;
  /**
   * Cuts the caches of --state back to their first `length` entries, in place, after the runs that
   * were called before. Rejects a length that they have not reached with a RangeError.
   */
  truncate(length: number): Promise<void>;
  /** Stops its workers and lets go of its memory. Runs that have not finished reject. */
  dispose(): void;
}
