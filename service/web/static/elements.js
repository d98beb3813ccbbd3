// The elements of operands: out of base64, and as real numbers.

const ARRAYS = {
  TENSOR_FLOAT32: Float32Array,
  TENSOR_COMPLEX64: Float32Array, // real and imaginary parts, in turn
  TENSOR_FLOAT16: Uint16Array,
  TENSOR_BFLOAT16: Uint16Array,
  TENSOR_BOOL8: Uint8Array,
  TENSOR_QUANT8_ASYMM: Uint8Array,
  TENSOR_QUANT8_ASYMM_SIGNED: Int8Array,
  TENSOR_QUANT8_SYMM: Int8Array,
  TENSOR_QUANT8_SYMM_PER_CHANNEL: Int8Array,
  TENSOR_QUANT16_ASYMM: Uint16Array,
  TENSOR_QUANT16_ASYMM_SIGNED: Int16Array,
  TENSOR_QUANT16_SYMM: Int16Array,
  TENSOR_UINT8: Uint8Array,
  TENSOR_INT8: Int8Array,
  TENSOR_UINT16: Uint16Array,
  TENSOR_INT16: Int16Array,
  TENSOR_UINT32: Uint32Array,
  TENSOR_INT32: Int32Array,
  TENSOR_UINT64: BigUint64Array,
  TENSOR_INT64: BigInt64Array,
};

export const isTensor = (type) => type.startsWith("TENSOR_");
export const arrayType = (type) => ARRAYS[type];
export const sizeOf = (shape) => shape.reduce((a, b) => a * Number(b), 1);

function fromHalf(bits) {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}

/** The nearest float16, ties to even, for a value within its range. */
export function roundToHalf(value) {
  const step = 2 ** Math.max(-24, Math.floor(Math.log2(Math.abs(value))) - 10);
  const steps = value / step;
  return (Math.abs(steps % 1) === 0.5 ? 2 * Math.round(steps / 2) : Math.round(steps)) * step;
}

export function elementsOf({ type, data, values, value }) {
  const element = (x) => (typeof x === "bigint" ? x : Number(x));
  if (data === undefined) return [values ?? value].flat(Infinity).map(element);
  const text = atob(data);
  const raw = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const stored = new ARRAYS[type](raw.buffer);
  if (type === "TENSOR_FLOAT16") return Float32Array.from(stored, fromHalf);
  if (type !== "TENSOR_BFLOAT16") return stored;
  return new Float32Array(Uint32Array.from(stored, (bits) => bits << 16).buffer);
}

export const toReal = (element, { scale, zero_point }) =>
  scale ? (Number(element) - Number(zero_point ?? 0)) * Number(scale) : Number(element);

/** The lowest and highest finite element. */
export function extent(elements) {
  let [low, high] = [Infinity, -Infinity];
  for (const element of elements) {
    const value = Number(element);
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 0];
}
