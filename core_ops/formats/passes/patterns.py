"""Finding arithmetic among the nodes, however its writer ordered the operands."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from core_ops.formats.builder import NodeInput
from core_ops.formats.passes.rewriter import Call, Rewriter
from core_ops.model import is_known
from core_ops.model.types import F32

INTEGER_LAYERS = "INTEGER_MATMUL", "INTEGER_CONV_2D"
_MOST_FACTORS = 8
_CLOSE = 1e-5  # exporters round their constants in several ways


def is_near(value: float | None, wanted: float) -> bool:
    return value is not None and math.isclose(value, wanted, rel_tol=_CLOSE)


def is_plain_float(call: Call) -> bool:
    """Whether it gives floats, and has no activation."""
    activation = getattr(call.bound, "activation", 0)
    return call.bound.results[0].type.is_float and is_known(activation) and not activation


def both_orders(call: Call | None) -> Iterator[tuple[str, str]]:
    """The two operands of a sum or a product, in both orders."""
    if call and is_plain_float(call):
        yield call.input(0), call.input(1)
        yield call.input(1), call.input(0)


def keeps_rank(graph: Rewriter, x: str, call: Call) -> bool:
    """A constant of one element broadcasts its rank too."""
    ranks = graph.operand(x).rank, graph.operand(call.output).rank
    return is_known(ranks) and ranks[0] == ranks[1]


class Product(NamedTuple):
    coefficient: float
    factors: list[str]  # a power's base is repeated


def product(graph: Rewriter, start: str | Call, whole: str | None = None) -> Product:
    """A tensor as a number times other tensors. `whole` is not taken apart."""
    coefficient, factors, waiting = 1.0, [], [start]
    for item in waiting:
        key, call = (item, graph.writer(item)) if isinstance(item, str) else (item.output, item)
        if (number := graph.number(key)) is not None:
            coefficient *= number
        elif (
            key == whole or not call or not is_plain_float(call) or len(waiting) > 2 * _MOST_FACTORS
        ):
            factors.append(key)
        elif call.op == "MUL":
            waiting += call.input(0), call.input(1)
        elif call.op == "SQUARE":
            waiting += [call.input(0)] * 2
        elif call.op == "DIV" and (divisor := graph.number(call.input(1))):
            coefficient /= divisor
            waiting.append(call.input(0))
        elif call.op == "POW" and (power := graph.number(call.input(1))) in (2, 3):
            waiting += [call.input(0)] * int(power)
        else:
            factors.append(key)
    return Product(coefficient, factors)


class Layer(NamedTuple):
    """A float32 node whose result has one reader, which it may therefore do the work of."""

    call: Call
    squeeze: Call | None  # between the two, as after a convolution of sequences

    @classmethod
    def before(cls, graph: Rewriter, key: str) -> "Layer | None":
        squeeze = graph.writer(key, "SQUEEZE")
        if squeeze and graph.has_one_reader(key):
            axes = graph.constant(squeeze.node.inputs[1])
            key, rank = squeeze.input(0), graph.operand(squeeze.input(0)).rank
            if axes is None or not axes.size or not is_known(rank) or rank - 1 in axes % rank:
                return None
        call = graph.writer(key)
        if not call or not graph.has_one_reader(key) or not is_plain_float(call):
            return None
        types = {graph.operand(x).type for x in (*call.node.inputs, key) if x}
        is_float32 = {type for type in types if type.is_tensor} == {F32}
        is_float32 |= call.op in INTEGER_LAYERS  # which is plain only with its scales
        return cls(call, squeeze) if is_float32 and len(call.node.outputs) == 1 else None

    def emit_changed(self, graph: Rewriter, output: str, **changes: NodeInput) -> None:
        """With other parameters, to write its reader's output."""
        graph.position = self.call.node.position
        result = graph.temporary(output) if self.squeeze else output
        graph.emit(self.call.op, graph.changed(self.call, **changes), [result])
        if self.squeeze:
            graph.emit("SQUEEZE", graph.changed(self.squeeze, input=result), [output])
            graph.note_reader(result)
