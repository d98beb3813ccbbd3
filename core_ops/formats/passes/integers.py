"""Letting an integer layer scale its sums and add its bias, which changes no bit."""

from core_ops.formats.passes.patterns import INTEGER_LAYERS, Layer, both_orders
from core_ops.formats.passes.rewriter import Call, Rewriter
from core_ops.model import Operand, is_known
from core_ops.model.types import F32

_FUSED = "it is fused into the integer operator before it"


def scale_sums(graph: Rewriter, call: Call) -> None:
    """CAST(sums) × (the input's scale × the filter's)."""
    for floats, factor in both_orders(call if call.op == "MUL" else None):
        cast, product = graph.writer(floats, "CAST"), graph.writer(factor, "MUL")
        layer = cast and graph.writer(cast.input(0), *INTEGER_LAYERS)
        if not layer or graph.operand(floats).type is not F32:
            continue
        if graph.arguments(layer)["input_scale"] or not graph.has_one_reader(layer.output):
            continue
        for one, other in both_orders(product):
            scale, scales = graph.operand(one), _per_channel(graph, other, layer)
            if scale.is_shaped and scale.shape in ((), (1,)) and scales:
                graph.report(call, _FUSED)
                inputs = graph.changed(layer, input_scale=one, filter_scale=scales)
                graph.emit(layer.op, inputs, call.node.outputs)
                return


def add_biases(graph: Rewriter, call: Call) -> None:
    for floats, other in both_orders(call if call.op == "ADD" else None):
        layer = Layer.before(graph, floats)
        if not layer or layer.call.op not in INTEGER_LAYERS or graph.arguments(layer.call)["bias"]:
            continue
        if graph.constant(other) is not None and (bias := _per_channel(graph, other, layer.call)):
            graph.report(call, _FUSED)
            layer.emit_changed(graph, call.output, bias=bias)
            return


def _per_channel(graph: Rewriter, key: str, layer: Call) -> Operand | str | None:
    """As a list, if it is one number or lies along the channels, and so broadcasts to no more."""
    operand, filter = graph.operand(key), graph.operand(layer.input(1))
    if not operand.is_shaped or not filter.is_shaped or filter.rank < 2:
        return None
    channels = filter.shape[0 if layer.op == "INTEGER_CONV_2D" else -1]
    if operand.size not in (1, channels) or operand.shape[-1:] not in ((), (operand.size,)):
        return None
    if operand.rank <= 1:
        return key
    rank = graph.operand(layer.output).rank
    if operand.data is None or not is_known(rank) or operand.rank > rank:
        return None
    return operand.holding(operand.data.reshape(-1))
