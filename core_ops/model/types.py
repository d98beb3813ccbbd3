"""The operand types, in one table."""

from enum import Enum

import ml_dtypes
import numpy as np

from core_ops.errors import Invalid, either, quote, suggest
from core_ops.model.quantization import Scheme
from core_ops.model.storage import INT4, INT8, UINT4, UINT8, Storage


class OperandType(Enum):
    """A name for a storage and a quantization scheme, with the NNAPI feature level that
    introduced it. A type that is no tensor gives its kind last."""

    FLOAT32 = Storage(np.float32), Scheme.NONE, 1, "scalar"
    INT32 = Storage(np.int32), Scheme.NONE, 1, "scalar"
    UINT32 = Storage(np.uint32), Scheme.NONE, 1, "scalar"
    FLOAT16 = Storage(np.float16), Scheme.NONE, 3, "scalar"
    BOOL = Storage(np.bool_), Scheme.NONE, 3, "scalar"
    SUBGRAPH = Storage(np.object_), Scheme.NONE, 4, "subgraph"
    TENSOR_FLOAT32 = Storage(np.float32), Scheme.NONE, 1
    TENSOR_FLOAT16 = Storage(np.float16), Scheme.NONE, 3
    TENSOR_INT32 = Storage(np.int32), Scheme.NONE, 1
    TENSOR_BOOL8 = Storage(np.bool_), Scheme.NONE, 3
    TENSOR_QUANT8_ASYMM = UINT8, Scheme.ASYMMETRIC, 1
    TENSOR_QUANT8_ASYMM_SIGNED = INT8, Scheme.ASYMMETRIC, 4
    TENSOR_QUANT8_SYMM = INT8, Scheme.SYMMETRIC, 3
    TENSOR_QUANT8_SYMM_PER_CHANNEL = INT8, Scheme.PER_CHANNEL, 3
    TENSOR_QUANT16_ASYMM = Storage(np.uint16), Scheme.ASYMMETRIC, 3
    TENSOR_QUANT16_SYMM = Storage(np.int16), Scheme.SYMMETRIC, 3
    TENSOR_UINT8 = UINT8, Scheme.NONE
    TENSOR_INT8 = INT8, Scheme.NONE
    TENSOR_UINT16 = Storage(np.uint16), Scheme.NONE
    TENSOR_INT16 = Storage(np.int16), Scheme.NONE
    TENSOR_UINT32 = Storage(np.uint32), Scheme.NONE
    TENSOR_INT64 = Storage(np.int64), Scheme.NONE
    TENSOR_UINT64 = Storage(np.uint64), Scheme.NONE
    TENSOR_BFLOAT16 = Storage(ml_dtypes.bfloat16), Scheme.NONE
    TENSOR_QUANT16_ASYMM_SIGNED = Storage(np.int16), Scheme.ASYMMETRIC
    TENSOR_COMPLEX64 = Storage(np.complex64), Scheme.NONE
    TENSOR_QUANT8_ASYMM_PER_CHANNEL = UINT8, Scheme.ASYMMETRIC_PER_CHANNEL
    TENSOR_QUANT8_ASYMM_SIGNED_PER_CHANNEL = INT8, Scheme.ASYMMETRIC_PER_CHANNEL
    TENSOR_QUANT8_ASYMM_PER_BLOCK = UINT8, Scheme.ASYMMETRIC_PER_BLOCK
    TENSOR_QUANT8_ASYMM_SIGNED_PER_BLOCK = INT8, Scheme.ASYMMETRIC_PER_BLOCK
    TENSOR_QUANT4_ASYMM = UINT4, Scheme.ASYMMETRIC
    TENSOR_QUANT4_ASYMM_SIGNED = INT4, Scheme.ASYMMETRIC
    TENSOR_QUANT4_ASYMM_PER_CHANNEL = UINT4, Scheme.ASYMMETRIC_PER_CHANNEL
    TENSOR_QUANT4_ASYMM_SIGNED_PER_CHANNEL = INT4, Scheme.ASYMMETRIC_PER_CHANNEL
    TENSOR_QUANT4_ASYMM_PER_BLOCK = UINT4, Scheme.ASYMMETRIC_PER_BLOCK
    TENSOR_QUANT4_ASYMM_SIGNED_PER_BLOCK = INT4, Scheme.ASYMMETRIC_PER_BLOCK

    def __init__(
        self, storage: Storage, scheme: Scheme, level: int | None = None, kind: str | None = None
    ) -> None:
        self.storage, self.scheme, self.level = storage, scheme, level
        self.dtype, self.range, self.is_float = storage.dtype, storage.range, storage.is_float
        self.kind = kind or (scheme.name.lower().replace("_", " ") if scheme.per else "plain")
        self.is_tensor = kind is None
        self.is_quantized = scheme.per == "tensor"  # by one scale
        self.zero_points = storage.range if scheme.has_zero_points else (0, 0)
        # `value` is public, and is what a pickle holds.
        value = self.kind, storage.element.type, level
        self._value_ = (*value, storage.bits) if storage.is_packed else value

    @classmethod
    def _missing_(cls, value: object) -> "OperandType | None":
        return next((type for type in cls if type.value == value), None)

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
# The narrow quantized types that NNAPI lacks are for weights. Operations take them only by name.
WEIGHT_TYPES = tuple(t for t in OperandType if t.scheme.per and not t.level and t.storage.bits <= 8)
TENSOR_TYPES = tuple(type for type in OperandType if type.is_tensor and type not in WEIGHT_TYPES)
PLAIN_TYPE_OF = {type.dtype: type for type in OperandType if type.kind == "plain"}

F32 = OperandType.TENSOR_FLOAT32
F16 = OperandType.TENSOR_FLOAT16
I32 = OperandType.TENSOR_INT32
I64 = OperandType.TENSOR_INT64
C64 = OperandType.TENSOR_COMPLEX64
BOOL8 = OperandType.TENSOR_BOOL8
QU8 = OperandType.TENSOR_QUANT8_ASYMM
QS8 = OperandType.TENSOR_QUANT8_ASYMM_SIGNED
SYMM8 = OperandType.TENSOR_QUANT8_SYMM
PER_CHANNEL = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
QU16 = OperandType.TENSOR_QUANT16_ASYMM
QS16 = OperandType.TENSOR_QUANT16_ASYMM_SIGNED
SYMM16 = OperandType.TENSOR_QUANT16_SYMM
FLOAT32 = OperandType.FLOAT32
FLOAT16 = OperandType.FLOAT16
INT32 = OperandType.INT32
BOOL = OperandType.BOOL
SUBGRAPH = OperandType.SUBGRAPH
