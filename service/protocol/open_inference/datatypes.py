"""The protocol's names for elements. It has no quantized types: a model supplies the scale."""

from typing import NamedTuple

from core_ops.errors import Invalid
from core_ops.model import OperandType as Type


class Datatype(NamedTuple):
    name: str
    contents: str | None  # the field of gRPC's InferTensorContents that holds it


class _Datatypes(dict[Type, Datatype]):
    def __missing__(self, type: Type) -> Datatype:
        raise Invalid(f"the Open Inference Protocol has no datatype for {type}; use /v1/models")


_BY_PLAIN_TYPE = {
    Type.TENSOR_BOOL8: Datatype("BOOL", "bool_contents"),
    Type.TENSOR_UINT8: Datatype("UINT8", "uint_contents"),
    Type.TENSOR_UINT16: Datatype("UINT16", "uint_contents"),
    Type.TENSOR_UINT32: Datatype("UINT32", "uint_contents"),
    Type.TENSOR_UINT64: Datatype("UINT64", "uint64_contents"),
    Type.TENSOR_INT8: Datatype("INT8", "int_contents"),
    Type.TENSOR_INT16: Datatype("INT16", "int_contents"),
    Type.TENSOR_INT32: Datatype("INT32", "int_contents"),
    Type.TENSOR_INT64: Datatype("INT64", "int64_contents"),
    Type.TENSOR_FLOAT16: Datatype("FP16", None),
    Type.TENSOR_FLOAT32: Datatype("FP32", "fp32_contents"),
    Type.TENSOR_BFLOAT16: Datatype("BF16", None),
}
_BY_DTYPE = {type.dtype: datatype for type, datatype in _BY_PLAIN_TYPE.items()}

DATATYPES = {datatype.name: datatype for datatype in _BY_PLAIN_TYPE.values()}
PLAIN_TYPES = {datatype.name: type for type, datatype in _BY_PLAIN_TYPE.items()}
# Nor has it packed ones: a 4-bit element travels as a byte.
DATATYPE_OF = _Datatypes(
    {type: _BY_DTYPE[type.storage.element] for type in Type if type.storage.element in _BY_DTYPE}
)
