"""Operators that work along axes."""

from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.common import (
    DELEGATED_RANK,
    require_no_activation,
    require_output_type,
)
from core_ops.formats.tflite.operators.retyping import require_quantization
from core_ops.model import Operand
from core_ops.model.types import BOOL8, I32, SYMM16

_RENAMED = {"SUM": "REDUCE_SUM", "ARG_MAX": "ARGMAX", "ARG_MIN": "ARGMIN"}
_LOGICAL = {
    "REDUCE_SUM": "REDUCE_ANY",
    "REDUCE_MAX": "REDUCE_ANY",
    "REDUCE_PROD": "REDUCE_ALL",
    "REDUCE_MIN": "REDUCE_ALL",
}


def _axes(context: TfliteContext) -> NodeInput:
    """LiteRT reads them as a flat list, whatever their rank."""
    axes = context.constant(1)
    context.decline(axes is None or axes.ndim > 1 or not 0 < axes.size <= DELEGATED_RANK)
    if len(context.shape(1)) < 2:
        return context.indices(1)
    context.rewrite("its axes are flattened")
    if axes is not None:
        return ints(axes.reshape(-1))
    return context.compute("RESHAPE", context.input(1), ints([-1]), like=I32)


@translates("MEAN")
def _mean(context: TfliteContext) -> None:
    require_quantization(context, "INT8", "UINT8", "INT16")
    context.emit("MEAN", context.input(0), _axes(context), int(context.flag("keep_dims")))


@translates("SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
def _reduction(context: TfliteContext) -> None:
    op = _RENAMED.get(context.name, context.name)
    if context.type(0) is BOOL8 and op in _LOGICAL:
        op = _LOGICAL[op]
        context.rewrite(f"on booleans it is {op}")
    if context.name == "SUM":
        require_quantization(context, "INT8", "UINT8", "INT16")
    context.emit(op, context.input(0), _axes(context), context.flag("keep_dims"))


@translates("ARG_MAX", "ARG_MIN")
def _index_of_extreme(context: TfliteContext) -> None:
    require_output_type(context, "output_type")
    context.emit(_RENAMED[context.name], context.input(0), context.number(1))


@translates("TOPK_V2")
def _top(context: TfliteContext) -> None:
    values, indices = context.exactly(2)
    found = indices if context.operand(indices).type is I32 else context.temporary(I32)
    context.emit("TOPK_V2", context.input(0), context.number(1), to=[values, found])
    if found != indices:
        context.rewrite("its indices are cast from int32")
        context.emit("CAST", found, to=[indices])


@translates("CUMSUM")
def _running_sum(context: TfliteContext) -> None:
    context.emit(
        "CUMSUM",
        context.input(0),
        context.number(1),
        context.flag("exclusive"),
        context.flag("reverse"),
    )


@translates("SOFTMAX")
def _softmax(context: TfliteContext) -> None:
    inputs, source = (context.input(0), float(context.option("beta"))), context.type(0)
    output = context.operand(context.output)
    steps, zero_point = (2**15, 0) if source is SYMM16 else (256, source.range[0])
    standard = Operand(source, scale=1 / steps, zero_point=zero_point)
    is_standard = output.type is source and output.quantization == standard.quantization
    if is_standard or not source.is_quantized:
        context.emit("SOFTMAX", *inputs)
        return
    if output.type is source:
        context.warn(
            f"the reference SOFTMAX writes it in steps of 1/{steps} from {zero_point}, whatever it"
            " declares"
        )
    if source is output.type is SYMM16:
        context.rewrite("the output is computed with scale 2^-15, and a CAST gives it the file's")
        context.emit("CAST", context.compute("SOFTMAX", *inputs, like=standard))
    else:
        context.emit("QUANTIZED_SOFTMAX", *inputs)


@translates("LOG_SOFTMAX")
def _log_softmax(context: TfliteContext) -> None:
    context.emit("LOG_SOFTMAX", context.input(0), 1.0, -1)


@translates("L2_NORMALIZATION")
def _l2_normalization(context: TfliteContext) -> None:
    require_no_activation(context)
    context.emit(context.name, context.input(0))


@translates("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(context: TfliteContext) -> None:
    factors = (float(context.option(name)) for name in ("bias", "alpha", "beta"))
    context.emit(context.name, context.input(0), context.option("radius"), *factors)
