"""Operands from NumPy arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import Array, Operand, OperandType
from core_ops.model.limits import MAX_OPERAND_BYTES, MAX_RANK, check_operand_size
from core_ops.model.types import PLAIN_TYPE_OF
from core_ops.wire import elements
from core_ops.wire.operands import parse_operand


def tensor(
    array: ArrayLike,
    type: str | OperandType | None = None,
    *,
    scale: float = 0.0,
    zero_point: int = 0,
    channel_scales: Sequence[float] | Array | None = None,
    channel_dim: int | None = None,
) -> Operand:
    """An array with an operand type and quantization.

    The array holds the stored elements, not the real numbers they stand for. Floats are rounded
    to the type; an integer that does not fit is refused. Without `type`, the dtype's plain type.
    """
    data = as_array(array)
    operand_type = _plain_type(data) if type is None else OperandType.named(str(type))
    if not operand_type.is_tensor:
        raise Invalid(f"{operand_type} is a scalar type; pass a Python number", rule="O5")
    _check_rank(data)
    metadata = {
        "type": operand_type.name,
        "shape": list(data.shape),
        "scale": scale,
        "zero_point": zero_point,
        "channel_scales": None if channel_scales is None else list(channel_scales),
        "channel_dim": channel_dim,
    }
    return parse_operand(metadata, "tensor").holding(elements.convert(data, operand_type))


def as_operand(value: object, name: str) -> Operand:
    """An Operand, its JSON, or a bare array, which has the plain type of its dtype."""
    if type(value) is np.ndarray and value.flags.c_contiguous and 0 < value.ndim <= MAX_RANK:
        plain = PLAIN_TYPE_OF.get(value.dtype)
        if plain and value.nbytes <= MAX_OPERAND_BYTES:
            return Operand(plain, value.shape, value)
    if isinstance(value, (Operand, dict)):
        return parse_operand(value, name)
    try:
        data = as_array(value)
        _check_rank(data)
        operand = Operand(_plain_type(data), data.shape)
        check_operand_size(operand, "the array")
        return operand.holding(elements.convert(data, operand.type))
    except OpserveError as error:
        error.operand = name
        error.locate(name)
        raise


def as_declared(value: object, declared: Operand, name: str) -> Operand | None:
    """A graph's input. A bare array of the right dtype, a list or a number takes its type."""
    if value is None or isinstance(value, Operand | dict):
        return None if value is None else parse_operand(value, f"input {quote(name)}")
    dtype = declared.type.dtype
    if isinstance(value, np.ndarray) and dtype not in (value.dtype, value.dtype.newbyteorder()):
        cause = f"is an array of {value.dtype}; it must be {dtype}, for {declared}"
        raise Invalid(f"input {quote(name)} {cause}", operand=name)
    try:
        data = elements.convert(as_array(value), declared.type)
    except OpserveError as error:
        error.operand = name
        error.locate(f"input {quote(name)}")
        raise
    return declared.holding(data.reshape(1) if declared.type.is_tensor and not data.ndim else data)


def as_array(value: object) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Invalid(f"it is not an array of numbers: {error}", rule="O6") from None


def _plain_type(data: Array) -> OperandType:
    type = PLAIN_TYPE_OF.get(data.dtype) or PLAIN_TYPE_OF.get(data.dtype.newbyteorder("="))
    if type is None:
        raise Invalid(
            f"no operand type holds {data.dtype}; convert the array, as with .astype('float32')",
            rule="O1",
        )
    return type


def _check_rank(data: Array) -> None:
    if data.ndim == 0:
        raise Invalid("a tensor has rank 1 or more; one element has shape [1]", rule="O5")
