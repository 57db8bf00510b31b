const arrays = {
  f32: Float32Array, f64: Float64Array, f16: Uint16Array, bf16: Uint16Array,
  i8: Int8Array, i16: Int16Array, i32: Int32Array, i64: BigInt64Array,
  u16: Uint16Array, u32: Uint32Array, u64: BigUint64Array,
};
const arrayFor = (type) => arrays[type] ?? Uint8Array;
const alsoTaken = { u8: "Uint8ClampedArray", f16: "Float16Array" };
// The sizes of tensorc_tensor and tensorc_options in 32-bit words.
const tensorWords = 10;
const optionWords = 9;
const seedTag = 7n;

/** A failed call. `status` is its TENSORC_* code. */
export class TensorcError extends Error {
  constructor(status, message) {
    super(message);
    this.name = "TensorcError";
    this.status = status;
  }
}

async function bytesOf(source) {
  source = await source;
  if (typeof source === "string" || source instanceof URL) {
    const url = new URL(source, globalThis.location?.href ?? import.meta.url);
    if (url.protocol === "file:" && globalThis.process) {
      const files = "node:fs/promises";
      return (await import(/* webpackIgnore: true */ /* @vite-ignore */ files)).readFile(url);
    }
    source = await fetch(url);
  }
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source.ok === false) throw new Error(`cannot fetch ${source.url}: status ${source.status}`);
  return new Uint8Array(source.arrayBuffer ? await source.arrayBuffer() : source);
}

/** The shape that `length` elements must have, if `port` has at most one dynamic axis. */
function inferShape(port, length) {
  const fixed = port.shape.filter((size) => typeof size === "number");
  if (port.shape.length - fixed.length > 1) throw new TypeError(`input '${port.name}' needs a shape`);
  const rest = Math.floor(length / fixed.reduce((a, b) => a * b, 1)) || 0;
  return port.shape.map((size) => (typeof size === "number" ? size : rest));
}

/** A typed array would silently wrap or truncate what it cannot hold, so this refuses that. */
function fromList(port, list) {
  const Type = arrayFor(port.type);
  if (!/^([iu](8|16|32|64)|f32|f64|bool)$/.test(port.type))
    throw new TypeError(`input '${port.name}' is ${port.type}, whose bits must be in a ${Type.name}`);
  const refuse = (value) => {
    const what = Array.isArray(value) ? "nested arrays; flatten them, and give the shape" : String(value);
    throw new TypeError(`input '${port.name}' is ${port.type}, which cannot hold ${what}`);
  };
  const isReal = port.type[0] === "f";
  const isBig = Type.name.startsWith("Big");
  const data = new Type(list.length);
  for (const [i, value] of list.entries()) {
    if (!["number", "bigint", "boolean"].includes(typeof value)) refuse(value);
    if (!isReal && !Number.isInteger(Number(value))) refuse(value);
    data[i] = isBig ? BigInt(value) : Number(value);
    if (!isReal && (data[i] != value || (port.type === "bool" && value > 1))) refuse(value);
  }
  return data;
}

/** The input's elements in their typed array. */
function elementsOf(port, data) {
  if (typeof data !== "object") return fromList(port, [data]);
  if (Array.isArray(data)) return fromList(port, data);
  // Unlike instanceof, this knows the arrays of another frame too.
  const kind = data[Symbol.toStringTag];
  const { name } = arrayFor(port.type);
  if (kind === name || kind === (alsoTaken[port.type] ?? name)) return data;
  throw new TypeError(`input '${port.name}' must be a ${name}`);
}

const byteCount = (shape, bits) => Math.ceil(shape.reduce((a, b) => a * b, bits) / 8);

/** A session of the model. */
class Model {
  #exports;
  #session = 0;

  constructor(exports, weights, seed) {
    this.#exports = exports;
    this.description = JSON.parse(this.#text(this.#call("describe")));
    const options = new Uint32Array(optionWords);
    if (weights) options.set([this.#place(weights), weights.length], 3);
    // The first of a tensorc_seed's two halves holds its tag and a null pointer.
    options[8] = this.#place(BigUint64Array.of(seedTag, BigInt(seed)));
    const handle = this.#place(new Uint32Array(1));
    const status = this.#call("create", this.#place(options), handle);
    this.#session = this.#view(Uint32Array, handle, 1)[0];
    this.#check(status);
  }

  #call(name, ...values) {
    if (!this.#exports) throw new Error("the model is closed");
    return this.#exports[`${moduleName}_${name}`](...values) >>> 0;
  }

  // Memory that grows leaves older views empty, so none is kept.
  #view(Type, address, length) {
    return new Type(this.#exports.memory.buffer, address, length);
  }

  #text(address) {
    const rest = this.#view(Uint8Array, address);
    return new TextDecoder().decode(rest.subarray(0, rest.indexOf(0)));
  }

  #check(status) {
    if (status !== 0) throw new TensorcError(status, this.#text(this.#call("error", this.#session)));
  }

  #place(array, placed = []) {
    const address = this.#call("allocate", array.byteLength);
    if (address === 0) throw new TensorcError(2, `cannot allocate ${array.byteLength} bytes`);
    placed.push(address);
    this.#view(Uint8Array, address).set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
    return address;
  }

  #tensorFor(port, [code, bits], given, placed) {
    if (given == null) throw new TypeError(`input '${port.name}' is not given`);
    const data = elementsOf(port, given.data ?? given);
    const shape = Array.from(given.shape ?? given.dims ?? inferShape(port, (data.byteLength * 8) / bits), Number);
    if (byteCount(shape, bits) !== data.byteLength)
      throw new RangeError(`input '${port.name}' has ${data.length} elements, which is not the shape [${shape}]`);
    const sizes = this.#place(BigInt64Array.from(shape, BigInt), placed);
    return [this.#place(data, placed), 1, 0, shape.length, code | (bits << 8) | (1 << 16), sizes, 0, 0, 0, 0];
  }

  #copyOut(port, address) {
    const [data, , , rank, type, sizes] = this.#view(Uint32Array, address, tensorWords);
    const shape = Array.from(this.#view(BigInt64Array, sizes, rank), Number);
    const bytes = this.#view(Uint8Array, data, byteCount(shape, (type >> 8) & 255)).slice();
    return { data: new (arrayFor(port.type))(bytes.buffer), shape };
  }

  run(given = {}) {
    const { inputs, outputs } = this.description.signature;
    const named = new Map(Object.entries(given));
    const unknown = [...named.keys()].find((name) => !inputs.some((port) => port.name === name));
    if (unknown !== undefined)
      throw new TypeError(`there is no input '${unknown}': the inputs are ${inputs.map((port) => port.name).join(", ")}`);
    const placed = [];
    try {
      const tensors = inputs.flatMap((port, i) => this.#tensorFor(port, inputTypes[i], named.get(port.name), placed));
      const first = this.#place(Uint32Array.from(tensors), placed);
      const results = this.#place(new Uint32Array(outputs.length * tensorWords), placed);
      this.#check(this.#call("invoke", this.#session, first, inputs.length, results, outputs.length));
      return Object.fromEntries(outputs.map((port, i) => [port.name, this.#copyOut(port, results + 4 * tensorWords * i)]));
    } finally {
      for (const address of placed) this.#call("free", address);
    }
  }

  reset() {
    this.#check(this.#call("reset", this.#session));
  }

  rewind(length) {
    this.#check(this.#call("rewind", this.#session, BigInt(length)));
  }

  // All of the model's memory belongs to its instance, and is collected with it.
  close() {
    this.#exports = null;
  }
}

export async function load(options = {}) {
  const { wasm = defaultWasm(), weights, seed = 0, ...others } = options;
  // A bare URL or buffer would otherwise load the default file.
  if (Object.prototype.toString.call(options) !== "[object Object]" || Object.keys(others).length)
    throw new TypeError("load takes { wasm, weights, seed }");
  const [code, stored] = await Promise.all([
    wasm instanceof WebAssembly.Module ? wasm : bytesOf(wasm).then(WebAssembly.compile),
    weights && bytesOf(weights),
  ]);
  const { exports } = await WebAssembly.instantiate(code);
  if (!exports[`${moduleName}_describe`]) throw new TypeError(`this .wasm file does not hold the model '${moduleName}'`);
  return new Model(exports, stored, seed);
}
