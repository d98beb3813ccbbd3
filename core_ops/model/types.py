"""The operand types, in one table."""

from enum import Enum
from typing import Any

import ml_dtypes
import numpy as np

from core_ops.errors import Invalid, either, quote, suggest


class OperandType(Enum):
    """Its element, the NNAPI feature level that introduced it, and its quantization."""

    FLOAT32 = ("scalar", np.float32, 1)
    INT32 = ("scalar", np.int32, 1)
    UINT32 = ("scalar", np.uint32, 1)
    FLOAT16 = ("scalar", np.float16, 3)
    BOOL = ("scalar", np.bool_, 3)
    SUBGRAPH = ("subgraph", np.object_, 4)
    TENSOR_FLOAT32 = ("plain", np.float32, 1)
    TENSOR_FLOAT16 = ("plain", np.float16, 3)
    TENSOR_INT32 = ("plain", np.int32, 1)
    TENSOR_BOOL8 = ("plain", np.bool_, 3)
    TENSOR_QUANT8_ASYMM = ("asymmetric", np.uint8, 1)
    TENSOR_QUANT8_ASYMM_SIGNED = ("asymmetric", np.int8, 4)
    TENSOR_QUANT8_SYMM = ("symmetric", np.int8, 3)
    TENSOR_QUANT8_SYMM_PER_CHANNEL = ("per channel", np.int8, 3)
    TENSOR_QUANT16_ASYMM = ("asymmetric", np.uint16, 3)
    TENSOR_QUANT16_SYMM = ("symmetric", np.int16, 3)
    TENSOR_UINT8 = ("plain", np.uint8, None)
    TENSOR_INT8 = ("plain", np.int8, None)
    TENSOR_UINT16 = ("plain", np.uint16, None)
    TENSOR_INT16 = ("plain", np.int16, None)
    TENSOR_UINT32 = ("plain", np.uint32, None)
    TENSOR_INT64 = ("plain", np.int64, None)
    TENSOR_UINT64 = ("plain", np.uint64, None)
    TENSOR_BFLOAT16 = ("plain", ml_dtypes.bfloat16, None)

    def __init__(self, kind: str, element: Any, level: int | None) -> None:
        self.kind = kind
        self.dtype: np.dtype[Any] = np.dtype(element)
        self.level = level
        self.is_tensor = kind not in ("scalar", "subgraph")
        self.is_quantized = kind in ("asymmetric", "symmetric")  # by one scale
        self.is_float = element in (np.float32, np.float16, ml_dtypes.bfloat16)
        self.range = (0, 255)  # of an integer element; a boolean is any byte
        if self.dtype.kind in "iu":
            self.range = (int(np.iinfo(element).min), int(np.iinfo(element).max))
        self.zero_points = self.range if kind == "asymmetric" else (0, 0)

    __hash__ = object.__hash__  # Enum's own runs in Python, and types key every cache

    def __str__(self) -> str:
        return self._name_

    __repr__ = __str__

    @classmethod
    def named(cls, name: object) -> "OperandType":
        spelt = canonical_name(name) if isinstance(name, str) else ""
        found = _BY_NAME.get(spelt)
        if found is None:
            shown = quote(name) if isinstance(name, str) else "that is not a string"
            hint = suggest(spelt, cls.__members__) or f"; use {either(cls)}"
            raise Invalid(f"there is no operand type {shown}{hint}", rule="O1")
        return found


def canonical_name(name: str) -> str:
    """An operation's or a type's name, without the prefix and the case people give it."""
    return name.upper().removeprefix("ANEURALNETWORKS_")


_BY_NAME = {**OperandType.__members__, "MODEL": OperandType.SUBGRAPH}
TENSOR_TYPES = tuple(type for type in OperandType if type.is_tensor)
PLAIN_TYPE_OF = {type.dtype: type for type in OperandType if type.kind == "plain"}

F32 = OperandType.TENSOR_FLOAT32
F16 = OperandType.TENSOR_FLOAT16
I32 = OperandType.TENSOR_INT32
I64 = OperandType.TENSOR_INT64
BOOL8 = OperandType.TENSOR_BOOL8
QU8 = OperandType.TENSOR_QUANT8_ASYMM
QS8 = OperandType.TENSOR_QUANT8_ASYMM_SIGNED
SYMM8 = OperandType.TENSOR_QUANT8_SYMM
PER_CHANNEL = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
QU16 = OperandType.TENSOR_QUANT16_ASYMM
SYMM16 = OperandType.TENSOR_QUANT16_SYMM
FLOAT32 = OperandType.FLOAT32
FLOAT16 = OperandType.FLOAT16
INT32 = OperandType.INT32
BOOL = OperandType.BOOL
SUBGRAPH = OperandType.SUBGRAPH
