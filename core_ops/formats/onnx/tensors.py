"""The file's types, shapes and stored tensors as operands."""

import math
from pathlib import Path

import numpy as np
from onnx import TensorProto, TypeProto, helper, numpy_helper

from core_ops.errors import Invalid, Malformed, quote
from core_ops.formats.format import beside
from core_ops.model import UNKNOWN, Array, Operand, OperandType
from core_ops.model.limits import allocate, check_operand_size
from core_ops.model.types import PLAIN_TYPE_OF

_CODES = {type: helper.np_dtype_to_tensor_dtype(dtype) for dtype, type in PLAIN_TYPE_OF.items()}
_TYPES: dict[int, OperandType] = {code: type for type, code in _CODES.items()}
# Only constants may have these, which DequantizeLinear reads.
_PACKED: dict[int, OperandType] = {
    TensorProto.INT4: OperandType.TENSOR_QUANT4_ASYMM_SIGNED,
    TensorProto.UINT4: OperandType.TENSOR_QUANT4_ASYMM,
}
_NAMES: dict[int, str] = {code: name for name, code in TensorProto.DataType.items()}


def type_name(code: int) -> str:
    return _NAMES.get(code, f"type {code}")


def operand_type(code: int) -> OperandType:
    """From a `TensorProto.DataType`."""
    if code not in _TYPES:
        raise Invalid(f"tensors of {type_name(code)} are not supported")
    return _TYPES[code]


def type_code(type: OperandType) -> int:
    """Of the elements as they are stored."""
    return _CODES[PLAIN_TYPE_OF[type.storage.element]]


def constant(array: Array) -> Operand:
    return Operand(PLAIN_TYPE_OF[array.dtype]).holding(np.require(array, requirements=["C", "A"]))


def dimensions(stated: TypeProto) -> tuple[int | str | None, ...]:
    """Some exporters write -1 for a size that may vary."""
    return tuple(
        x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else str(x.dim_param) or None
        for x in stated.tensor_type.shape.dim
    )


def from_type(stated: TypeProto) -> Operand:
    kind = stated.WhichOneof("value")
    if kind != "tensor_type":
        what = (kind or "no_type").replace("_", " ")
        raise Invalid(f"a value of {what} is not supported; it must be a tensor")
    shape = tuple(size if isinstance(size, int) else UNKNOWN for size in dimensions(stated))
    has_rank = stated.tensor_type.HasField("shape")
    operand = Operand(operand_type(stated.tensor_type.elem_type), shape if has_rank else UNKNOWN)
    check_operand_size(operand, "a tensor")
    return operand


def to_type(operand: Operand) -> TypeProto:
    shape = operand.shape
    sizes = None if shape is UNKNOWN else [None if x is UNKNOWN else int(x) for x in shape]
    return helper.make_tensor_type_proto(type_code(operand.type), sizes)


def from_tensor(tensor: TensorProto, folder: Path | None) -> Operand:
    packed = _PACKED.get(tensor.data_type)
    type = packed or operand_type(tensor.data_type)
    operand = Operand(type, tuple(tensor.dims), scale=1.0 if packed else None)
    if min(operand.shape, default=0) < 0:
        raise Malformed(f"its shape {list(operand.shape[:8])} has a negative size")
    check_operand_size(operand, "a constant")
    if tensor.HasField("segment"):
        raise Invalid("tensors in segments are not supported")
    if is_external(tensor):
        return operand.holding(_external(tensor, operand, folder))
    try:
        array = numpy_helper.to_array(tensor)
        return operand.holding(type.storage.pack(array)) if packed else constant(array)
    except (ValueError, OverflowError):
        cause = f"its data does not hold the {math.prod(operand.shape)} elements of {operand}"
        raise Malformed(cause) from None


def is_external(tensor: TensorProto) -> bool:
    return bool(tensor.data_location == TensorProto.EXTERNAL)


def location(tensor: TensorProto) -> str:
    return next((str(x.value) for x in tensor.external_data if x.key == "location"), "")


def _external(tensor: TensorProto, operand: Operand, folder: Path | None) -> Array:
    entries = {entry.key: str(entry.value) for entry in tensor.external_data}
    where = f"its data lies in the file {quote(location(tensor))}"
    if folder is None:
        raise Invalid(f"{where}, and only the model's own bytes were given; save it as one file")
    path = beside(folder, location(tensor))
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", operand.nbytes))
    except ValueError:
        raise Malformed(f"{where}, at an offset or with a length that is no number") from None
    if length != operand.nbytes:
        raise Malformed(f"{where}, with {length} bytes; {operand} takes {operand.nbytes}")
    try:
        if not path.is_file():
            raise Invalid(f"{where}, which is not beside the model")
        if not 0 <= offset <= path.stat().st_size - length:
            raise Malformed(f"{where}, which is cut short")
        data = allocate(operand.array_shape, operand.type.dtype, "the model's constants")
        with path.open("rb") as file:
            file.seek(offset)
            if file.readinto(data.reshape(-1).view(np.uint8).data) != length:
                raise Malformed(f"{where}, which is cut short")
    except OSError as error:
        raise Invalid(f"{where}, which cannot be read: {error.strerror}") from None
    return data
