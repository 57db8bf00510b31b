/** Row-major elements. f16 and bf16 are their bits, and types of under 8 bits are packed into bytes. */
export interface Tensor<Data> {
  data: Data;
  shape: number[];
}

/** The shape may be left out if at most one of its axes is dynamic. */
export type Input<Data> = Elements<Data> | { data: Elements<Data>; shape?: readonly number[] };

export type Elements<Data> = Data | Element | readonly Element[];
type Element = number | bigint | boolean;

export type Source = string | URL | BufferSource | Blob | Response | Promise<Response>;

export interface Model {
  /** What NAME_describe returns. */
  readonly description: any;
  /** Runs the model on this thread, and returns new arrays. */
  run(inputs: Inputs): Outputs;
  /** Makes the state empty again, or zero if its shape is fixed. */
  reset(): void;
  /** State that grows keeps only its first `length` places. */
  rewind(length: number): void;
  close(): void;
}

export class TensorcError extends Error {
  /** The TENSORC_* code. */
  readonly status: number;
}

export function load(options?: {
  /** By default, the file beside this one. */
  wasm?: Source | WebAssembly.Module;
  /** The file that --weights wrote, if any. */
  weights?: Source;
  /** Chooses the numbers that random operators draw. */
  seed?: number | bigint;
}): Promise<Model>;
