"""A graph while it is being written from one subgraph of a file."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from core_ops import ops, profiles
from core_ops.errors import Invalid, Malformed, OpserveError
from core_ops.formats.tflite.records import Subgraph
from core_ops.formats.tflite.tensors import assign_keys, describe, to_operand
from core_ops.model import Graph, Node, Operand
from core_ops.model.types import SUBGRAPH
from core_ops.profiles import Dialect
from core_ops.schema import Argument, Operation, bind
from core_ops.schema.binding import as_operands

_FORMAT = "tflite"
DIALECT = Dialect(tensors_as_scalars=True, any_outputs=True)

# The name of an operand, a new constant, a Python number for a scalar, or None to omit it.
Source = str | Argument
Warn = Callable[[str, int], None]  # an oddity, and the tensor that has it


class GraphBuilder:
    """Each node is bound as it is added, so later ones see the shapes that it gives."""

    def __init__(self, subgraph: Subgraph, warn: Warn) -> None:
        assign_keys(subgraph)
        self.subgraph, self.warn = subgraph, warn
        self.declared: dict[str, Operand] = {}
        self.inferred: dict[str, Operand] = {}
        self.nodes: list[Node] = []
        self.calls: list[Operation | None] = []  # for each node; control flow is bound later
        self.updated: dict[int, str] = {}  # variable tensors, once an operator has written them
        self.readers = Counter(index for op in subgraph.operators for index in op.inputs)
        self.readers.update(subgraph.outputs)
        self._given = {index for op in subgraph.operators for index in op.outputs}
        self._inputs = set(subgraph.inputs)
        self._given |= self._inputs
        self._taken = {tensor.key for tensor in subgraph.tensors}

    def key(self, index: int) -> str:
        """The name of a tensor's operand, which is made on first use."""
        tensor = self.subgraph.tensors[index]
        if tensor.key not in self.declared:
            try:
                operand = to_operand(tensor, index in self._inputs, lambda x: self.warn(x, index))
            except Invalid:
                raise
            except OpserveError as error:
                error.locate(describe(index, tensor))
                raise
            if operand.data is None and index not in self._given:
                operand = self._unwritten(index, operand)
            self.declared[tensor.key] = self.inferred[tensor.key] = operand
        return self.updated.get(index, tensor.key)

    def _unwritten(self, index: int, operand: Operand) -> Operand:
        tensor = self.subgraph.tensors[index]
        if min(tensor.shape, default=1) != 0 or len(tensor.shape) > 8 or max(tensor.shape) > 2**7:
            cause = "is read, but it has no data, is no input, and no operator writes it"
            raise Malformed(f"{describe(index, tensor)} {cause}")
        return operand.holding(np.zeros(tensor.shape, operand.type.dtype))

    def add_operand(self, operand: Operand, position: int) -> str:
        name = f"@{position}.{len(self.declared)}"
        while name in self._taken:
            name += "'"
        self.declared[name] = self.inferred[name] = operand
        return name

    def add_node(
        self, op: str, sources: Sequence[Source], outputs: Sequence[str], position: int
    ) -> None:
        operation = ops.find(op)
        given = [self.inferred[x] if isinstance(x, str) else x for x in sources]
        operands = as_operands(operation, given)
        call = None
        if not any(operand and operand.type is SUBGRAPH for operand in operands):
            declared = [self.declared[name] for name in outputs]
            call = bind(
                operation, operands, declared, profiles.default_for(_FORMAT), dialect=DIALECT
            )
            self.inferred.update(zip(outputs, call.results, strict=True))
        inputs = tuple(
            x if x is None or isinstance(x, str) else self.add_operand(cast(Operand, new), position)
            for x, new in zip(sources, operands, strict=True)
        )
        self.nodes.append(Node(op, inputs, tuple(outputs), position))
        self.calls.append(call)

    def finish(self) -> Graph:
        tensors = self.subgraph.tensors
        inputs = tuple(tensors[index].key for index in self.subgraph.inputs)
        outputs = tuple(map(self.key, self.subgraph.outputs))
        used = {*inputs, *outputs, *(x for node in self.nodes for x in node.inputs + node.outputs)}
        operands = {name: operand for name, operand in self.declared.items() if name in used}
        return Graph(operands, tuple(self.nodes), inputs, outputs, format=_FORMAT, dialect=DIALECT)
