// Loads and calls a module made by `tirlab build -o NAME.wasm`.

// Half floats are passed as their bits.
const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
};

const count = (shape) => shape.reduce((product, extent) => product * extent, 1);

/**
 * Gives `{ inputs, outputs, run }` for the bytes of a module.
 * `run` takes a typed array, or `{ data, shape }`, for each input, and gives a `{ data, shape }` for each output.
 */
export async function load(bytes) {
  const {
    module,
    instance: { exports },
  } = await WebAssembly.instantiate(bytes);
  const [section] = WebAssembly.Module.customSections(module, "tirlab");
  const about = section && JSON.parse(new TextDecoder().decode(section));
  if (about?.version !== 1) throw new Error("this is not a tirlab module of version 1");

  // Growing the memory replaces its buffer, so each view is made afresh.
  const view = (Type, address, length) => new Type(exports.memory.buffer, address, length);

  function write(port, input) {
    const Type = ARRAYS[port.dtype];
    const { data, shape = port.shape } = ArrayBuffer.isView(input) ? { data: input } : input;
    if (!(data instanceof Type)) throw new TypeError(`\`${port.name}\` must be of type ${Type.name}`);
    const fits = (extent, axis) =>
      Number.isSafeInteger(extent) &&
      extent >= 0 &&
      (typeof port.shape[axis] !== "number" || extent === port.shape[axis]);
    if (shape.length !== port.shape.length || !shape.every(fits) || count(shape) !== data.length) {
      throw new RangeError(
        `\`${port.name}\` needs the shape [${port.shape}], got [${shape}] and ${data.length} elements`,
      );
    }
    const address = data.byteLength < 2 ** 32 ? exports.allocate(data.byteLength) >>> 0 : 0;
    if (address === 0) throw new RangeError(`\`${port.name}\` is past the memory limit`);
    view(Type, address, data.length).set(port.dtype === "bool" ? data.map(Boolean) : data);
    view(Uint32Array, port.data, 1)[0] = address;
    view(BigInt64Array, port.extents, shape.length).set(shape.map(BigInt));
  }

  function read(port) {
    const shape = Array.from(view(BigInt64Array, port.extents, port.shape.length), Number);
    return { data: view(ARRAYS[port.dtype], view(Uint32Array, port.data, 1)[0], count(shape)).slice(), shape };
  }

  function run(...inputs) {
    if (inputs.length !== about.inputs.length) {
      throw new TypeError(`\`${about.entry}\` takes ${about.inputs.length} inputs, got ${inputs.length}`);
    }
    exports.reset();
    for (const [index, port] of about.inputs.entries()) write(port, inputs[index]);
    if (exports.run() !== 0) {
      const [site, ...values] = view(BigInt64Array, about.trap, 3);
      throw new Error(about.messages[site].reduce((text, piece, index) => text + values[index - 1] + piece));
    }
    return about.outputs.map(read);
  }

  return { inputs: about.inputs, outputs: about.outputs, run };
}
