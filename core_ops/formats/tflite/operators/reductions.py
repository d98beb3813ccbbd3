"""Operators that work along axes."""

from core_ops.formats.tflite.context import TfliteContext, translates
from core_ops.formats.tflite.operators.common import require_output_type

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
