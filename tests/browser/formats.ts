// Just enough of NumPy's and ONNX's file formats, written from their specifications.
import { randomBytes } from "node:crypto";
import { crc32, inflateRawSync } from "node:zlib";

const little = (...fields: [number, 2 | 4][]) =>
  Buffer.concat(fields.map(([value, bytes]) => Buffer.from(new Uint32Array([value]).buffer, 0, bytes)));

/** An archive of one float32 vector, stored without compression. */
export function writeNpz(name: string, values: number[]) {
  const header = `${`{'descr': '<f4', 'fortran_order': False, 'shape': (${values.length},), }`.padEnd(117)}\n`;
  const magic = Buffer.from(`\x93NUMPY\x01\x00\x76\x00${header}`, "latin1");
  const [npy, path] = [
    Buffer.concat([magic, Buffer.from(new Float32Array(values).buffer)]),
    Buffer.from(`${name}.npy`),
  ];
  const entry = little(
    [20, 2],
    [0, 4],
    [0x21_0000, 4],
    [crc32(npy), 4],
    [npy.length, 4],
    [npy.length, 4],
    [path.length, 4],
  );
  const local = Buffer.concat([little([0x04034b50, 4]), entry, path, npy]);
  const central = Buffer.concat([little([0x02014b50, 4], [20, 2]), entry, Buffer.alloc(14), path]);
  const end = little([0x06054b50, 4], [0, 4], [1, 2], [1, 2], [central.length, 4], [local.length, 4], [0, 2]);
  return Buffer.concat([local, central, end]);
}

/** The float32 arrays of an archive, in order. */
export function readNpz(file: Buffer) {
  const end = file.lastIndexOf("PK\x05\x06");
  let entry = file.readUInt32LE(end + 16);
  return Array.from({ length: file.readUInt16LE(end + 10) }, () => {
    const local = file.readUInt32LE(entry + 42);
    const start = local + 30 + file.readUInt16LE(local + 26) + file.readUInt16LE(local + 28);
    const stored = file.subarray(start, start + file.readUInt32LE(entry + 20));
    const npy = file.readUInt16LE(entry + 10) === 0 ? stored : inflateRawSync(stored);
    entry += 46 + file.readUInt16LE(entry + 28) + file.readUInt16LE(entry + 30) + file.readUInt16LE(entry + 32);
    const data = 10 + npy.readUInt16LE(8);
    if (!npy.toString("latin1", 0, data).includes("<f4")) throw new Error("the array is not float32");
    return [...new Float32Array(new Uint8Array(npy.subarray(data)).buffer)];
  });
}

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)];
}

/** A field of a protocol buffer. */
function field(number: number, ...content: (Buffer | string | number)[]) {
  if (typeof content[0] === "number") return Buffer.from([number << 3, ...varint(content[0])]);
  const bytes = Buffer.concat(content.map((part) => Buffer.from(part as Buffer | string)));
  return Buffer.concat([Buffer.from([(number << 3) | 2, ...varint(bytes.length)]), bytes]);
}

const vectorType = (length: number) => field(2, field(1, field(1, 1), field(2, field(1, field(1, length)))));

/** `y = Add(x, w)` on float32 vectors, where `w` is a weight that does not compress. */
export function weightedModel(length: number) {
  const values = Float32Array.from(new Uint32Array(new Uint8Array(randomBytes(4 * length)).buffer));
  const weight = field(5, field(1, length), field(2, 1), field(8, "w"), field(9, Buffer.from(values.buffer)));
  const node = field(1, field(1, "x"), field(1, "w"), field(2, "y"), field(4, "Add"));
  const ends = [field(11, field(1, "x"), vectorType(length)), field(12, field(1, "y"), vectorType(length))];
  return Buffer.concat([field(1, 8), field(7, node, field(2, "g"), weight, ...ends), field(8, field(2, 17))]);
}

/** `y = Relu(x)` on float32[4], at opset 17. */
export function reluModel() {
  const type = vectorType(4);
  const node = field(1, field(1, "x"), field(2, "y"), field(4, "Relu"));
  const graph = field(7, node, field(2, "g"), field(11, field(1, "x"), type), field(12, field(1, "y"), type));
  return Buffer.concat([field(1, 8), graph, field(8, field(2, 17))]);
}
