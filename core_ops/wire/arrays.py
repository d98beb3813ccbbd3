"""Operands from NumPy arrays."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import UNKNOWN, Operand, OperandType, Shape
from core_ops.model.quantization import UNQUANTIZED
from core_ops.model.types import PLAIN_TYPE_OF
from core_ops.wire.elements import as_array as as_array
from core_ops.wire.operands import checked_metadata, parse_operand, with_elements

_DESCRIBED = Operand, dict


def tensor(
    array: ArrayLike,
    type: str | OperandType | None = None,
    *,
    scale: float = 0.0,
    zero_point: int = 0,
    channel_scales: ArrayLike | None = None,
    channel_zero_points: ArrayLike | None = None,
    channel_dim: int | None = None,
    block_scales: ArrayLike | None = None,
    block_zero_points: ArrayLike | None = None,
    block_size: int | None = None,
    block_dim: int | None = None,
) -> Operand:
    """An array with an operand type and quantization.

    The array holds the stored elements, not the real numbers they stand for. Floats are rounded
    to the type; an integer that does not fit is refused. Without `type`, the dtype's plain type.
    """
    data = as_array(array)
    operand_type = _plain_type(data.dtype) if type is None else OperandType.named(str(type))
    if not operand_type.is_tensor:
        raise Invalid(f"{operand_type} is a scalar type; pass a Python number", rule="O5")
    fields = {
        "type": operand_type.name,
        "shape": list(data.shape),
        "rank": data.ndim,
        "scale": scale,
        "zero_point": zero_point,
        "channel_scales": channel_scales,
        "channel_zero_points": channel_zero_points,
        "channel_dim": channel_dim,
        "block_scales": None if block_scales is None else as_array(block_scales),
        "block_zero_points": None if block_zero_points is None else as_array(block_zero_points),
        "block_size": block_size,
        "block_dim": block_dim,
    }
    metadata = parse_operand({k: v for k, v in fields.items() if v is not None}, "tensor")
    return with_elements(metadata, data)


def as_operand(value: object, name: str) -> Operand:
    """An Operand, its JSON, or a bare array, which has the plain type of its dtype."""
    if isinstance(value, _DESCRIBED):
        return parse_operand(value, name)
    try:
        data = value if type(value) is np.ndarray else as_array(value)
        return with_elements(_plain_metadata(data.dtype, data.shape), data)
    except OpserveError as error:
        error.operand = name
        error.locate(name)
        raise


def as_declared(value: object, declared: Operand, name: str) -> Operand | None:
    """A graph's input. A bare array of the right dtype, a list or a number takes its type."""
    if isinstance(value, np.ndarray):
        if (dtype := declared.type.storage.element) != value.dtype != dtype.newbyteorder():
            cause = f"is an array of {value.dtype}; it must be {dtype}, for {declared}"
            raise Invalid(f"input {quote(name)} {cause}", operand=name)
    elif value is None or isinstance(value, _DESCRIBED):
        return None if value is None else parse_operand(value, f"input {quote(name)}")
    try:
        data = value if type(value) is np.ndarray else as_array(value)
        if not data.ndim:
            data = data.reshape(shape_of_one(declared))
        metadata = checked_metadata(declared.type, data.shape, declared.quantization)
        return with_elements(metadata, data)
    except OpserveError as error:
        error.operand = name
        error.locate(f"input {quote(name)}")
        raise


def shape_of_one(declared: Operand) -> Shape:
    """What a lone number stands for: [1], unless the input is a scalar or has rank 0."""
    return () if declared.shape is not UNKNOWN and not declared.shape else (1,)


@lru_cache(maxsize=1024)
def _plain_metadata(dtype: np.dtype[Any], shape: Shape) -> Operand:
    return checked_metadata(_plain_type(dtype), shape, UNQUANTIZED)


def _plain_type(dtype: np.dtype[Any]) -> OperandType:
    type = PLAIN_TYPE_OF.get(dtype) or PLAIN_TYPE_OF.get(dtype.newbyteorder("="))
    if type is None:
        raise Invalid(
            f"no operand type holds {dtype}; convert the array, as with .astype('float32')",
            rule="O1",
        )
    return type
