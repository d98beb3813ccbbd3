// An operand as a NumPy file, of version 1.0.

import { arrayType, elementsOf } from "./elements.js";

const ALIGNMENT = 64;
const PREFIX = [0x93, ...new TextEncoder().encode("NUMPY"), 1, 0];
// Those that JavaScript has no array for. NumPy has no bfloat16, and float32 holds it exactly.
const DTYPES = {
  TENSOR_BOOL8: "|b1",
  TENSOR_FLOAT16: "<f2",
  TENSOR_BFLOAT16: "<f4",
  TENSOR_COMPLEX64: "<c8",
};

function dtypeOf(type) {
  const { name, BYTES_PER_ELEMENT } = arrayType(type);
  return DTYPES[type] ?? `<${name.replace("Big", "")[0].toLowerCase()}${BYTES_PER_ELEMENT}`;
}

export function npyFile(operand) {
  const isScalar = operand.data === undefined;
  const type = isScalar ? `TENSOR_${operand.type.replace("BOOL", "BOOL8")}` : operand.type;
  // `elementsOf` widens float16.
  const isHalf = type === "TENSOR_FLOAT16";
  const dtype = isScalar && isHalf ? "<f4" : dtypeOf(type);
  const elements = isScalar
    ? (isHalf ? Float32Array : arrayType(type)).from(elementsOf(operand))
    : elementsOf(isHalf ? { ...operand, type: "TENSOR_UINT16" } : operand);
  const shape = (operand.shape ?? []).map((size) => `${size},`).join(" ");
  const text = `{'descr': '${dtype}', 'fortran_order': False, 'shape': (${shape})}`;
  const start = PREFIX.length + 2;
  const length = Math.ceil((start + text.length + 1) / ALIGNMENT) * ALIGNMENT - start;
  const head = Uint8Array.of(...PREFIX, length & 255, length >> 8);
  return new Blob([head, `${text.padEnd(length - 1)}\n`, elements]);
}
