"""Folding a factor or an offset for each channel, such as a batch normalization's, into weights."""

import numpy as np

from core_ops.formats.passes.patterns import Layer, both_orders, is_plain_float, keeps_rank
from core_ops.formats.passes.rewriter import Call, Rewriter
from core_ops.model import Array, Operand, is_known
from core_ops.model.types import F32

# The parameter that multiplies, and its axis for the result's channels.
_WEIGHTS = {
    "CONV_2D": ("filter", 0),
    "GROUPED_CONV_2D": ("filter", 0),
    "TRANSPOSE_CONV_2D": ("filter", 0),
    "DEPTHWISE_CONV_2D": ("filter", 3),
    "FULLY_CONNECTED": ("weights", 0),
    "BATCH_MATMUL": ("b", -1),  # or the one before, if it is transposed
    "LAYER_NORMALIZATION": ("scale", 0),
}


def fold_into_weights(graph: Rewriter, call: Call) -> None:
    if call.op not in ("MUL", "ADD") or not is_plain_float(call) or graph.bytes_left < 0:
        return
    for x, other in both_orders(call):
        values, layer = graph.constant(other), Layer.before(graph, x)
        if values is None or not layer or not keeps_rank(graph, x, call):
            continue
        if changes := _folded(graph, layer.call, values, is_factor=call.op == "MUL"):
            graph.bytes_left -= sum(x.nbytes for x in changes.values())
            graph.report(call, "it is folded into the weights of the operator before it")
            layer.emit_changed(graph, call.output, **changes)
            return


def _folded(graph: Rewriter, call: Call, values: Array, is_factor: bool) -> dict[str, Operand]:
    """The parameters that change, if it can be done."""
    result = graph.operand(call.output)
    if call.op not in _WEIGHTS or getattr(call.bound, "nchw", False):
        return {}
    (name, axis), arguments, channels = _WEIGHTS[call.op], graph.arguments(call), result.shape[-1]
    if not is_known(channels) or values.shape[-1:] not in ((), (1,), (channels,)):
        return {}
    if values.size > max(values.shape[-1:], default=1) or not np.isfinite(values).all():
        return {}
    values, changes = np.broadcast_to(values.reshape(-1), channels), {}
    bias = (
        graph.constant(arguments["bias"])
        if arguments.get("bias")
        else np.zeros(channels, np.float32)
    )
    if bias is None:
        return {}
    with np.errstate(over="ignore", invalid="ignore"):
        changes["bias"] = bias * values if is_factor else bias + values
        if is_factor:
            weights = graph.constant(arguments[name]) if arguments[name] else np.ones_like(bias)
            if weights is None:
                return {}
            axis = (axis - getattr(call.bound, "transpose_b", 0)) % weights.ndim
            changes[name] = weights * values.reshape(-1, *[1] * (weights.ndim - axis - 1))
    return {key: Operand(F32).holding(np.ascontiguousarray(x)) for key, x in changes.items()}
