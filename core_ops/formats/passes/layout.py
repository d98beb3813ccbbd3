"""Moving transposes toward the outputs, where most meet their inverse and cancel.

A file with its channels first has two round each convolution. What lies between convolutions
runs as well on the transposed tensors, so a network changes its layout once.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from core_ops.blocks.unary import Unary
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.passes.rewriter import Call, Rewriter
from core_ops.model import UNKNOWN, Shape, is_known
from core_ops.model.quantization import PerAxis
from core_ops.schema import Elementwise

Order = Sequence[int]  # a permutation: the source's axis for each of the result's

_BROADCASTING = {
    *("ADD", "SUB", "MUL", "DIV", "POW", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"),
    *("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "SELECT"),
    *("LOGICAL_AND", "LOGICAL_OR"),
}
_FOLDS = {"MEAN", "REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN"}
_ALONG_AN_AXIS = {"CONCATENATION", "SPLIT", "SPLIT_V", "LOCAL_RESPONSE_NORMALIZATION"}
# The parameters that have an entry for each axis.
_FOR_EACH_AXIS = {
    "PAD": ("paddings",),
    "PAD_V2": ("paddings",),
    "MIRROR_PAD": ("paddings",),
    "DILATE": ("dilations", "paddings"),
    "SLICE": ("begin", "size"),
    "STRIDED_SLICE": ("begin", "end", "strides"),
    "TILE": ("multiples",),
}


def sink_transposes(graph: Rewriter, call: Call) -> None:
    keys = [key for key in (*call.node.inputs, *call.node.outputs) if key]
    if any(isinstance(graph.operand(key).quantization, PerAxis) for key in keys):
        return
    if rule := _rule(call):
        rule(graph, call)


def _rule(call: Call) -> Callable[[Rewriter, Call], None] | None:
    if call.op in ("TABLE", "DYNAMIC_QUANTIZE"):
        return _on_first_input
    is_unary = isinstance(call.bound, Unary) and isinstance(call.bound.error, Elementwise)
    if call.op in _BROADCASTING or (is_unary and "axis" not in call.bound.input_parameters):
        return _elementwise
    if call.op in _FOLDS:
        return _fold
    if call.op in _ALONG_AN_AXIS:
        return _along_an_axis
    if call.op in _FOR_EACH_AXIS:
        return _for_each_axis
    return {"TRANSPOSE": _transpose, "RESHAPE": _reshape, "SHAPE": _shape}.get(call.op)


def _inverse(order: Order) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _stated_order(graph: Rewriter, call: Call) -> Order | None:
    order = graph.constant(call.node.inputs[1]) if len(call.node.inputs) > 1 else None
    return None if order is None else [int(axis) % order.size for axis in order.reshape(-1)]


def _transposed(graph: Rewriter, key: str) -> tuple[str, Order] | None:
    """What a tensor is a transpose of."""
    call = graph.writer(key, "TRANSPOSE")
    order = call and _stated_order(graph, call)
    return (call.input(0), order) if call and order else None


def _write(graph: Rewriter, source: str, order: Order, target: str) -> None:
    if earlier := _transposed(graph, source):
        source, order = earlier[0], [earlier[1][axis] for axis in order]
    if list(order) == sorted(order):
        graph.emit("CAST", [source], [target])
    else:
        graph.emit("TRANSPOSE", [source, ints(order)], [target])


def _undone(graph: Rewriter, key: str, order: Order) -> str:
    """The tensor that `order` would turn into this one, once it is broadcast to that rank."""
    if (found := _transposed(graph, key)) and found[1] == order:
        return found[0]
    operand = graph.operand(key)
    if operand.is_shaped and operand.size == 1:
        return key
    for _ in range(len(order) - operand.rank):
        key = graph.compute("EXPAND_DIMS", key, 0)
    _write(graph, key, _inverse(order), result := graph.temporary(key))
    return result


def _run_first(graph: Rewriter, call: Call, inputs: Sequence[NodeInput], order: Order) -> None:
    """The node on other inputs, and then the transpose of each result."""
    results = []
    for key in call.node.outputs:
        shape = graph.operand(key).shape
        undone = shape if shape is UNKNOWN else tuple(shape[axis] for axis in _inverse(order))
        results.append(graph.temporary(key, undone))
    graph.emit(call.op, inputs, results)
    for result, key in zip(results, call.node.outputs, strict=True):
        _write(graph, result, order, key)


def _leads_to_a_transpose(graph: Rewriter, call: Call) -> bool:
    """Whether one that is moved past this node may meet another."""
    if not graph.notes:
        for node, bound in reversed(graph.calls):
            is_passed = (
                bound and _rule(Call(node, bound)) and any(map(graph.notes.get, node.outputs))
            )
            if node.op == "TRANSPOSE" or is_passed:
                graph.notes.update(dict.fromkeys(filter(None, node.inputs), True))
    return any(map(graph.notes.get, call.node.outputs))


def _common_order(graph: Rewriter, call: Call, keys: Sequence[str]) -> Order | None:
    """That of an input of the result's rank, unless it is wasted to give the others one too."""
    ranks = [graph.operand(key).rank for key in keys]
    if not is_known(ranks):
        return None
    found = {key: _transposed(graph, key) for key in keys if graph.constant(key) is None}
    orders = [x[1] for x in found.values() if x and len(x[1]) == max(ranks)]
    if not orders:
        return None
    others = [graph.operand(key) for key, x in found.items() if not x or x[1] != orders[0]]
    is_free = all(x.is_shaped and x.size == 1 for x in others)
    return orders[0] if is_free or _leads_to_a_transpose(graph, call) else None


def _transpose(graph: Rewriter, call: Call) -> None:
    if (order := _stated_order(graph, call)) and _transposed(graph, call.input(0)):
        _write(graph, call.input(0), order, call.output)


def _elementwise(graph: Rewriter, call: Call) -> None:
    tensors = [key for key in call.node.inputs if key and graph.operand(key).type.is_tensor]
    if order := _common_order(graph, call, tensors):
        inputs = [_undone(graph, x, order) if x and x in tensors else x for x in call.node.inputs]
        _run_first(graph, call, inputs, order)


def _on_first_input(graph: Rewriter, call: Call) -> None:
    """Only its first input and its first output have a layout."""
    if found := _transposed(graph, call.input(0)):
        first, *others = call.node.outputs
        result = graph.temporary(first, graph.operand(found[0]).shape)
        graph.emit(call.op, graph.changed(call, input=found[0]), [result, *others])
        _write(graph, result, found[1], first)


def _along_an_axis(graph: Rewriter, call: Call) -> None:
    bound: Any = call.bound
    count = len(call.node.inputs) - 1 if call.op == "CONCATENATION" else 1
    tensors = list(map(call.input, range(count)))
    if "axis" not in graph.arguments(call) or not is_known(bound.axis):
        return
    if order := _common_order(graph, call, tensors):
        inputs = graph.changed(call, axis=order[bound.axis])
        inputs[:count] = [_undone(graph, key, order) for key in tensors]
        _run_first(graph, call, inputs, order)


def _for_each_axis(graph: Rewriter, call: Call) -> None:
    found, arguments = _transposed(graph, call.input(0)), graph.arguments(call)
    masks = [graph.number(key) for name, key in arguments.items() if key and name.endswith("mask")]
    if not found or any(mask != 0 for mask in masks):
        return
    (source, order), changes = found, {}
    for name in _FOR_EACH_AXIS[call.op]:
        entries = graph.constant(arguments.get(name))
        if entries is None or entries.shape[:1] != (len(order),):
            return
        changes[name] = graph.operand(str(arguments[name])).holding(entries[_inverse(order)])
    _run_first(graph, call, graph.changed(call, input=source, **changes), order)


def _fold(graph: Rewriter, call: Call) -> None:
    found, axes = _transposed(graph, call.input(0)), graph.constant(call.node.inputs[1])
    keeps_dims = graph.number(call.input(2))
    if not found or axes is None or keeps_dims is None:
        return
    source, order = found
    folded = sorted({order[axis] for axis in axes.reshape(-1)})
    if not keeps_dims:
        kept = [axis for axis in order if axis not in folded]
        order = [sorted(kept).index(axis) for axis in kept]
    _run_first(graph, call, graph.changed(call, input=source, axes=ints(folded)), order)


def _shape(graph: Rewriter, call: Call) -> None:
    if found := _transposed(graph, call.input(0)):
        graph.emit("SHAPE", [found[0]], [sizes := graph.temporary(call.output)])
        graph.emit("GATHER", [sizes, 0, ints(found[1])], [call.output])


def _reshape(graph: Rewriter, call: Call) -> None:
    """Such as a channel shuffle's, which splits the channels and later joins them."""
    found = _transposed(graph, call.input(0))
    before, after = graph.operand(call.input(0)), graph.operand(call.output)
    if not (found and before.is_shaped and after.is_shaped and before.size > 1):
        return
    if not _leads_to_a_transpose(graph, call):
        return
    source, order = found
    # Groups take the order of their last axes in the source, so that its rows stay whole.
    groups = sorted(
        _groups(before.shape, after.shape), key=lambda group: _place(order, before.shape, group[0])
    )
    olds, news = ([axis for group in groups for axis in group[side]] for side in (0, 1))
    moved = [order[axis] for axis in olds if before.shape[axis] > 1]
    if moved != sorted(moved):
        source = graph.compute("TRANSPOSE", source, ints([order[axis] for axis in olds]))
    reshaped = graph.compute("RESHAPE", source, ints([after.shape[axis] for axis in news]))
    _write(graph, reshaped, _inverse(news), call.output)


def _place(order: Order, shape: Shape, axes: range) -> int:
    longer = [axis for axis in axes if shape[axis] > 1] or axes
    return order[longer[-1]] if longer else -1


def _groups(before: Shape, after: Shape) -> list[tuple[range, range]]:
    """The shortest runs of axes that hold the same elements in two shapes."""
    groups, old, new = [], 0, 0
    while old < len(before) or new < len(after):
        i, j = min(old + 1, len(before)), min(new + 1, len(after))
        while (ours := math.prod(before[old:i])) != (theirs := math.prod(after[new:j])):
            i, j = (i + 1, j) if ours < theirs else (i, j + 1)
        groups.append((range(old, i), range(new, j)))
        old, new = i, j
    return groups
