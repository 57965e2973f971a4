export type TensorData =
  | (ArrayBufferView & ArrayLike<number> & Iterable<number>)
  | BigInt64Array
  | BigUint64Array
  | string[]
  | number[]
  | bigint[]
  | boolean[];

export interface ValueInfo {
  readonly name: string;
  readonly type: string;
  readonly dims: readonly (number | string)[];
  readonly kind?: string;
}

export interface LoadedModel {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  run(
    inputs: Record<string, unknown>,
    options?: object,
  ): Promise<Record<string, { type: string; data: TensorData; dims: number[] }>>;
  dispose(): void;
}

/** What importing a .onnx file gives. */
export interface CompiledModel {
  load(options?: object): Promise<LoadedModel>;
}

export interface SessionOptions {
  executionProviders?: readonly (string | { name: string })[];
  [tuning: string]: unknown;
}

export declare const env: {
  wasm: { numThreads?: number; proxy?: boolean; [ignored: string]: unknown };
  [ignored: string]: unknown;
};

export declare class Tensor {
  constructor(type: string, data: TensorData, dims?: readonly number[]);
  constructor(data: TensorData, dims?: readonly number[]);
  readonly type: string;
  readonly data: TensorData;
  readonly dims: readonly number[];
  readonly size: number;
  readonly location: string;
  reshape(dims: readonly number[]): Tensor;
  getData(): Promise<TensorData>;
  dispose(): void;
}

type Metadata = { name: string; isTensor: boolean; type?: string; shape?: ValueInfo["dims"] };

export declare class InferenceSession {
  static create(
    model: CompiledModel | string | URL,
    options?: SessionOptions,
  ): Promise<InferenceSession>;
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly Metadata[];
  readonly outputMetadata: readonly Metadata[];
  run(
    feeds: Record<string, unknown>,
    fetches?: readonly string[] | object,
  ): Promise<Record<string, Tensor>>;
  release(): Promise<void>;
}
