"""Operators that work along axes."""

from core_ops.formats.tflite.context import OperatorContext, translates

_RENAMED = {"SUM": "REDUCE_SUM", "ARG_MAX": "ARGMAX", "ARG_MIN": "ARGMIN"}


@translates("MEAN")
def _mean(context: OperatorContext) -> None:
    context.emit("MEAN", context.input(0), context.indices(1), int(context.flag("keep_dims")))


@translates("SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
def _reduction(context: OperatorContext) -> None:
    op = _RENAMED.get(context.name, context.name)
    context.emit(op, context.input(0), context.indices(1), context.flag("keep_dims"))


@translates("ARG_MAX", "ARG_MIN", "TOPK_V2")
def _ranking(context: OperatorContext) -> None:
    context.emit(_RENAMED.get(context.name, context.name), context.input(0), context.number(1))


@translates("CUMSUM")
def _running_sum(context: OperatorContext) -> None:
    context.emit(
        "CUMSUM",
        context.input(0),
        context.number(1),
        context.flag("exclusive"),
        context.flag("reverse"),
    )
