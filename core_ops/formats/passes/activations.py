"""Fusing an activation's nodes into one, and a clamp into the node before it."""

import math
from collections.abc import Iterator

from core_ops.blocks.quantization.conversion import Activation
from core_ops.formats.passes.patterns import (
    Layer,
    Product,
    both_orders,
    is_near,
    keeps_rank,
    product,
)
from core_ops.formats.passes.rewriter import Call, Rewriter
from core_ops.model import is_known

_CLAMPS = {"RELU": Activation.RELU, "RELU1": Activation.RELU1, "RELU6": Activation.RELU6}
_CLAMP_PARAMETERS = "low", "high", "slope", "offset"
_CUBIC = 0.044715


def fuse_gelu(graph: Rewriter, call: Call) -> None:
    """x × (1 + erf(x ÷ √2)) ÷ 2, or its approximation by tanh."""
    if call.op not in ("MUL", "DIV"):
        return
    half, factors = product(graph, call)
    if len(factors) != 2 or half != 0.5:
        return
    for x, gate in factors, factors[::-1]:
        for one, curve in both_orders(graph.writer(gate, "ADD")):
            last = graph.writer(curve, "ERF", "TANH")
            if graph.number(one) == 1 and last and keeps_rank(graph, x, call):
                is_tanh = last.op == "TANH"
                if (_is_cubic if is_tanh else _is_scaled)(graph, last.input(0), x):
                    graph.report(call, "it and the operators before it run as one GELU")
                    graph.emit("GELU", [x, is_tanh], [call.output])
                    return


def fuse_swish(graph: Rewriter, call: Call) -> None:
    """x × logistic(x), or x × clamp(x + 3, 0, 6) ÷ 6 in either of the ways that exporters have."""
    if call.op not in ("MUL", "DIV"):
        return
    for x, (scale, factors) in _gated(graph, call):
        gate = graph.writer(factors[0]) if len(factors) == 1 else None
        if not gate or not keeps_rank(graph, x, call):
            continue
        if scale == 1 and gate.op == "LOGISTIC" and gate.input(0) == x:
            graph.emit("SWISH", [x], [call.output])
            return
        if _is_hard_sigmoid(graph, scale, gate, x):
            graph.report(call, "it and the operators before it run as one HARD_SWISH")
            graph.emit("HARD_SWISH", [x], [call.output])
            return


def _gated(graph: Rewriter, call: Call) -> Iterator[tuple[str, Product]]:
    """Each way to read a node as x times something else. x may itself be a product."""
    inner = graph.writer(call.input(0), "MUL") if graph.number(call.input(1)) else call
    for x, _ in both_orders(inner):
        scale, factors = product(graph, call, x)
        if x in factors:
            factors.remove(x)
            yield x, Product(scale, factors)


def _is_hard_sigmoid(graph: Rewriter, scale: float, gate: Call, x: str) -> bool:
    if gate.op == "CLAMP" and gate.input(0) == x:
        low, high, slope, offset = (getattr(gate.bound, name) for name in _CLAMP_PARAMETERS)
        is_line = is_known((low, high, slope, offset)) and is_near(slope, 1 / 6)
        return is_line and (scale, low, high, offset) == (1, 0, 1, 0.5)
    if gate.op != "RELU6" or not is_near(scale, 1 / 6):
        return False
    terms = both_orders(graph.writer(gate.input(0), "ADD"))
    return any(first == x and graph.number(second) == 3 for first, second in terms)


def _is_scaled(graph: Rewriter, key: str, x: str) -> bool:
    scale, factors = product(graph, key, x)
    return factors == [x] and is_near(scale, math.sqrt(0.5))


def _is_cubic(graph: Rewriter, key: str, x: str) -> bool:
    scale, factors = product(graph, key, x)
    if len(factors) != 1 or not is_near(scale, math.sqrt(2 / math.pi)):
        return False
    cubes = [
        product(graph, b, x) for a, b in both_orders(graph.writer(factors[0], "ADD")) if a == x
    ]
    return any(is_near(cube.coefficient, _CUBIC) and cube.factors == [x] * 3 for cube in cubes)


def fuse_clamps(graph: Rewriter, call: Call) -> None:
    if call.op not in _CLAMPS or not (found := Layer.before(graph, call.input(0))):
        return
    parameter = found.call.bound.input_parameters.get("activation")
    takes_one = getattr(parameter, "members", {}).get(0) is Activation.NONE
    if takes_one:
        graph.report(call, "it is fused into the operator before it")
        found.emit_changed(graph, call.output, activation=int(_CLAMPS[call.op]))
