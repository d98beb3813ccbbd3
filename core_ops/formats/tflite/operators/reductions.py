"""Operators that work along axes."""

from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.common import require_no_activation, require_output_type
from core_ops.model import Operand
from core_ops.model.types import QS8, QU8

_RENAMED = {"SUM": "REDUCE_SUM", "ARG_MAX": "ARGMAX", "ARG_MIN": "ARGMIN"}


@translates("MEAN")
def _mean(context: TfliteContext) -> None:
    context.emit("MEAN", context.input(0), context.indices(1), int(context.flag("keep_dims")))


@translates("SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
def _reduction(context: TfliteContext) -> None:
    op = _RENAMED.get(context.name, context.name)
    context.emit(op, context.input(0), context.indices(1), context.flag("keep_dims"))


@translates("ARG_MAX", "ARG_MIN")
def _index_of_extreme(context: TfliteContext) -> None:
    require_output_type(context, "output_type")
    context.emit(_RENAMED[context.name], context.input(0), context.number(1))


@translates("TOPK_V2")
def _top(context: TfliteContext) -> None:
    context.emit("TOPK_V2", context.input(0), context.number(1))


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
    inputs, output = (
        (context.input(0), float(context.option("beta"))),
        context.operand(context.output),
    )
    standard = Operand(output.type, scale=1 / 256, zero_point=output.type.range[0])
    if output.type not in (QU8, QS8) or output.quantization == standard.quantization:
        context.emit("SOFTMAX", *inputs)
        return
    context.warn(
        "SOFTMAX writes it in steps of 1/256 from the type's minimum, whatever it declares"
    )
    context.rewrite("the output is computed with scale 1/256, and a CAST gives it the file's")
    context.emit("CAST", context.compute("SOFTMAX", *inputs, like=standard))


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
