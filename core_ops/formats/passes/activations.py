"""Fusing an activation's nodes into one, and a clamp into the node before it."""

import math

from core_ops.blocks.quantization.conversion import Activation
from core_ops.formats.passes.patterns import Layer, either_way, is_near, keeps_rank, product
from core_ops.formats.passes.rewriter import Call, Rewriter

_CLAMPS = {"RELU": Activation.RELU, "RELU1": Activation.RELU1, "RELU6": Activation.RELU6}
_CUBIC = 0.044715


def fuse_gelu(graph: Rewriter, call: Call) -> None:
    """x × (1 + erf(x ÷ √2)) ÷ 2, or its approximation by tanh."""
    if call.op not in ("MUL", "DIV"):
        return
    half, factors = product(graph, call)
    if len(factors) != 2 or half != 0.5:
        return
    for x, gate in factors, factors[::-1]:
        for one, curve in either_way(graph.writer(gate, "ADD")):
            last = graph.writer(curve, "ERF", "TANH")
            if graph.number(one) == 1 and last and keeps_rank(graph, x, call):
                is_tanh = last.op == "TANH"
                if (_is_cubic if is_tanh else _is_scaled)(graph, last.input(0), x):
                    graph.report(call, "it and the operators before it run as one GELU")
                    graph.emit("GELU", [x, is_tanh], [call.output])
                    return


def _is_scaled(graph: Rewriter, key: str, x: str) -> bool:
    scale, factors = product(graph, key, x)
    return factors == [x] and is_near(scale, math.sqrt(0.5))


def _is_cubic(graph: Rewriter, key: str, x: str) -> bool:
    scale, factors = product(graph, key, x)
    if len(factors) != 1 or not is_near(scale, math.sqrt(2 / math.pi)):
        return False
    cubes = [product(graph, b, x) for a, b in either_way(graph.writer(factors[0], "ADD")) if a == x]
    return any(is_near(cube.coefficient, _CUBIC) and cube.factors == [x] * 3 for cube in cubes)


def fuse_clamps(graph: Rewriter, call: Call) -> None:
    if call.op not in _CLAMPS or not (found := Layer.before(graph, call.input(0))):
        return
    parameter = found.call.bound.input_parameters.get("activation")
    takes_one = getattr(parameter, "members", {}).get(0) is Activation.NONE
    if takes_one:
        graph.report(call, "it is fused into the operator before it")
        found.again(graph, call.output, activation=int(_CLAMPS[call.op]))
