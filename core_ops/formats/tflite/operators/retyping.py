"""Operators that LiteRT runs on a type in the way that our operation runs on another."""

from collections.abc import Mapping

from core_ops.errors import Invalid
from core_ops.formats.builder import NodeInput
from core_ops.formats.tflite.context import TfliteContext
from core_ops.model import Operand, OperandType
from core_ops.model.types import F32, PLAIN_TYPE_OF, QS8, QU8, SYMM16

Retyping = Mapping[OperandType, Operand]

_PLAIN = {type: PLAIN_TYPE_OF[type.dtype] for type in (QU8, QS8, SYMM16)}
AS_STORED: Retyping = {type: Operand(plain) for type, plain in _PLAIN.items()}
AS_QUANTIZED: Retyping = {plain: Operand(type, scale=1.0) for type, plain in _PLAIN.items()}
AS_FLOAT32: Retyping = {OperandType.TENSOR_BFLOAT16: Operand(F32)}


def emit_retyped(context: TfliteContext, retyping: Retyping, op: str, *inputs: NodeInput) -> None:
    """`emit`, with a CAST before each input and after the output whose type is in `retyping`."""

    def retyped(name: NodeInput) -> NodeInput:
        like = retyping.get(context.operand(name).type) if isinstance(name, str) else None
        return context.compute("CAST", name, like=like) if like else name

    if like := retyping.get(context.type(0)):
        context.rewrite(f"it is computed on {like.type}, between casts")
        context.decline()
    converted = [*map(retyped, inputs)]
    if like := retyping.get(context.operand(context.output).type):
        context.emit("CAST", context.compute(op, *converted, like=like))
    else:
        context.emit(op, *converted)


def require_quantization(context: TfliteContext, *stored_types: str) -> None:
    """For the types that LiteRT takes to be quantized, even where they have no scale."""
    if (stored := context.stored(0).type) in stored_types and not context.type(0).is_quantized:
        raise Invalid(f"its {stored} input has no scale, which LiteRT needs for this operator")
