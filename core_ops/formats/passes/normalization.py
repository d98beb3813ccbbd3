"""Fusing the nodes that exporters write for a layer normalization."""

from typing import Any

from core_ops.formats.passes.patterns import both_orders, is_plain_float, keeps_rank, product
from core_ops.formats.passes.rewriter import Call, Rewriter
from core_ops.model import is_known


def fuse_layer_normalization(graph: Rewriter, call: Call) -> None:
    """(x − mean) ÷ √(mean of (x − mean)² + ε). Its scale and its bias are folded in later."""
    if call.op != "DIV" or not is_plain_float(call):
        return
    x, root = _centred(graph, call.input(0)), graph.writer(call.input(1), "SQRT")
    if x is None or root is None or not keeps_rank(graph, x, call):
        return
    for variance, addend in both_orders(graph.writer(root.input(0), "ADD")):
        squares, epsilon = _averaged(graph, variance), graph.number(addend)
        if squares is None or epsilon is None or not epsilon >= 0:
            continue
        one, factors = product(graph, squares)
        if one == 1 and [_centred(graph, key) for key in factors] == [x, x]:
            graph.report(call, "it and the operators before it run as one LAYER_NORMALIZATION")
            graph.emit("LAYER_NORMALIZATION", [x, None, None, epsilon], [call.output])
            return


def _averaged(graph: Rewriter, key: str) -> str | None:
    """The tensor of which this is the mean along the last axis."""
    if not (call := graph.writer(key, "MEAN")):
        return None
    mean: Any = call.bound
    rank = graph.operand(call.input(0)).rank
    if not is_known((mean.axes, mean.keep_dims, rank)) or not mean.keep_dims:
        return None
    return call.input(0) if mean.axes in ((-1,), (rank - 1,)) else None


def _centred(graph: Rewriter, key: str) -> str | None:
    """The x of x − mean."""
    call = graph.writer(key, "SUB")
    is_centred = call and is_plain_float(call) and _averaged(graph, call.input(1)) == call.input(0)
    return call.input(0) if call and is_centred else None
