"""What a pass is given: the nodes so far, and the means to add others."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from core_ops.formats.builder import GraphBuilder, NodeInput
from core_ops.model import UNKNOWN, Array, Node, Operand, Shape
from core_ops.runtime.structure import needed
from core_ops.schema import Operation
from core_ops.schema.forms import by_position, match


class Call(NamedTuple):
    node: Node
    bound: Operation

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def output(self) -> str:
        return self.node.outputs[0]

    def input(self, index: int) -> str:
        return str(self.node.inputs[index])


# It is shown each node that the outputs need, and may add nodes that write the same outputs.
Pass = Callable[["Rewriter", Call], None]


class Rewriter:
    """For one pass over a builder's nodes."""

    def __init__(self, builder: GraphBuilder, outputs: Sequence[str]) -> None:
        self.builder, self._all = builder, builder.calls
        self._needed = set(needed([node for node, _ in self._all], outputs))
        self.calls = [call for call in self._all if call[0] in self._needed]  # as they were
        self._readers = Counter([*outputs, *(x for node in self._needed for x in node.inputs)])
        self.notes: dict[str, bool] = {}  # what the pass has found out about tensors
        self._writers: dict[str, Call] = {}
        read = map(self.operand, filter(None, self._readers))
        # What the pass may yet spend on new constants.
        self.bytes_left = 2 * sum(x.nbytes for x in read if x.data is not None)
        self.position = 0  # that new nodes are given

    def run(self, rewrite: Pass) -> None:
        calls = self.builder.calls = []
        for node, bound in self._all:
            start, self.position = len(calls), node.position
            if bound and node in self._needed:
                rewrite(self, Call(node, bound))
            if len(calls) == start and self.constant(node.outputs[0]) is None:
                calls.append((node, bound))
                self._record()

    def _record(self) -> None:
        node, bound = self.builder.calls[-1]
        if bound:
            self._writers.update(dict.fromkeys(node.outputs, Call(node, bound)))

    def operand(self, key: str) -> Operand:
        return self.builder.inferred[key]

    def constant(self, key: str | None) -> Array | None:
        return None if key is None else self.operand(key).data

    def number(self, key: str) -> float | None:
        """The value of a constant that has one element."""
        data = self.constant(key)
        return float(data.item()) if data is not None and data.size == 1 else None

    def writer(self, key: str, *ops: str) -> Call | None:
        """The node that writes a tensor, if it is one of these, or if none is named."""
        call = self._writers.get(key)
        return call if call and (not ops or call.op in ops) else None

    def has_one_reader(self, key: str) -> bool:
        return self._readers[key] == 1

    def note_reader(self, key: str) -> None:
        self._readers[key] += 1

    def arguments(self, call: Call) -> dict[str, str | None]:
        """By the names of its parameters, for an operation with a fixed number of them."""
        return dict(zip(self._parameters(call), call.node.inputs, strict=True))

    def changed(self, call: Call, **changes: NodeInput) -> list[NodeInput]:
        """Its inputs, with others for some parameters."""
        pairs = list(zip(self._parameters(call), call.node.inputs, strict=True))
        if not changes.keys() <= dict(pairs).keys():  # it needs a longer form
            return by_position(call.bound.parsed_forms, dict(pairs) | changes)[1]
        return [changes.get(name, key) for name, key in pairs]

    def _parameters(self, call: Call) -> list[str]:
        given = [None if key is None else self.operand(key) for key in call.node.inputs]
        return [parameter.name for parameter in match(call.bound.parsed_forms, given)]

    def temporary(self, like: str, shape: Shape = UNKNOWN) -> str:
        return self.builder.add_operand(self.operand(like).shaped(shape), self.position)

    def emit(self, op: str, inputs: Sequence[NodeInput], outputs: Sequence[str]) -> None:
        count = len(self.builder.calls)
        self.builder.add_node(op, inputs, outputs, self.position)
        if len(self.builder.calls) > count:  # unless it was folded
            self._record()

    def compute(self, op: str, x: str, *others: NodeInput) -> str:
        """A node whose result is of its first input's type."""
        result = self.temporary(x)
        self.emit(op, [x, *others], [result])
        return result

    def report(self, call: Call, what: str) -> None:
        """For `inspect` to list with the operator that a node came from."""
        rewrites = self.builder.source.operators[call.node.position].rewrites
        if what not in rewrites:
            rewrites.append(what)
