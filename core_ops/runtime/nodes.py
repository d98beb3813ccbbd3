"""Binding a graph's nodes, as far as what is known of their operands allows."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from core_ops import ops
from core_ops.errors import Invalid, NotFound, OpserveError
from core_ops.model import Graph, Node, Operand
from core_ops.profiles import Profile
from core_ops.runtime.calls import as_keyed, call_key
from core_ops.runtime.structure import at_node
from core_ops.runtime.weights import WeightStore
from core_ops.schema import Operation, OptionalTensor, bind
from core_ops.schema.forms import match


class BoundNode(NamedTuple):
    node: Node
    operation: type[Operation]
    inputs: list[Operand | None]
    outputs: list[Operand]  # as declared
    constants: frozenset[int]  # the positions of the inputs that are constant or omitted
    call: Operation | None  # None while an input may yet be omitted. Like nodes share one.

    @property
    def results(self) -> list[Operand]:
        return self.call.results if self.call else self.outputs

    def blame(self, error: OpserveError) -> OpserveError:
        """Add the node's position, and the graph's name for the parameter at fault."""
        return at_node(error, self.node, self._operand_for(error.operand))

    def _operand_for(self, parameter: str | None) -> str | None:
        for output, name in zip(self.operation.output_parameters, self.node.outputs, strict=False):
            if output.name == parameter:
                return name
        try:
            parameters = match(self.operation.parsed_forms, self.inputs)
        except Invalid:
            return None
        pairs = zip(parameters, self.node.inputs, strict=True)
        return next((name for input, name in pairs if input.name == parameter), None)


@dataclass(slots=True)
class BoundGraph:
    """What binding and the passes have found out so far."""

    graph: Graph
    profile: Profile
    weights: WeightStore
    operands: dict[str, Operand | None]  # None is a graph input that the caller omitted
    constants: set[str | None]  # with the omitted inputs, and None itself
    room_to_fold: int  # bytes, so that a small file cannot take much memory as it loads
    folded: list[BoundNode] = field(default_factory=list)
    inlined: list[BoundNode] = field(default_factory=list)  # they still count toward the level
    folded_bytes: int = 0
    # The tensor whose memory each shares, and from which byte on.
    aliases: dict[str, tuple[str, int]] = field(default_factory=dict)

    def given(self, inputs: dict[str, Operand | None]) -> "BoundGraph":
        """A fresh start from here, with more known of the graph's inputs."""
        omitted = {name for name, operand in inputs.items() if operand is None}
        operands, constants = self.operands | inputs, self.constants | omitted
        return BoundGraph(
            self.graph, self.profile, self.weights, operands, constants, self.room_to_fold
        )

    def bind(self, order: Iterable[Node], undecided: Collection[str]) -> Iterator[BoundNode]:
        """One at a time, so that each node sees what a pass has made of those before it.

        `undecided` names graph inputs that a caller may still omit.
        """
        calls: dict[Hashable, Operation] = {}
        for node in order:
            try:
                operation = ops.find(node.op)
            except NotFound as error:
                raise at_node(Invalid(error.detail), node) from None
            outputs = [self.graph.operands[name] for name in node.outputs]
            yield self._bound(node, operation, outputs, calls, undecided)

    def rebind(self, nodes: Iterable[BoundNode]) -> Iterator[BoundNode]:
        """As `bind`, for nodes that were bound when less was known."""
        calls: dict[Hashable, Operation] = {}
        # Nodes that were alike, and whose changed inputs are the very same, are alike again.
        alike: dict[Hashable, BoundNode] = {}
        operands = self.operands
        for old in nodes:
            node = old.node
            inputs = [None if name is None else operands[name] for name in node.inputs]
            if old.call and inputs == old.inputs:
                yield old
                continue
            key = (
                old.call,
                *[x if x is not y else 0 for x, y in zip(inputs, old.inputs, strict=True)],
            )
            if old.call and (twin := alike.get(key)):
                bound = BoundNode(node, old.operation, inputs, old.outputs, *twin[-2:])
                operands.update(zip(node.outputs, bound.results, strict=True))
            else:
                bound = alike[key] = self._bound(node, old.operation, old.outputs, calls, ())
            yield bound

    def _bound(
        self,
        node: Node,
        operation: type[Operation],
        outputs: list[Operand],
        calls: dict[Hashable, Operation],
        undecided: Collection[str],
    ) -> BoundNode:
        inputs = [None if name is None else self.operands[name] for name in node.inputs]
        constants = frozenset([i for i, name in enumerate(node.inputs) if name in self.constants])
        bound = BoundNode(node, operation, inputs, outputs, constants, None)
        key = call_key(operation, inputs, outputs), constants, node.is_declined
        try:
            if key not in calls:
                arguments, dialect = as_keyed(operation, inputs), self.graph.dialect
                profile = self.profile.declining(node.is_declined)
                calls[key] = bind(operation, arguments, outputs, profile, dialect=dialect)
            bound = bound._replace(call=calls[key])
        except OpserveError as error:
            if error.rule == "G1" or not _may_be_omitted(bound, undecided):
                raise bound.blame(error) from None
        self.operands.update(zip(node.outputs, bound.results, strict=True))
        return bound


def _may_be_omitted(bound: BoundNode, undecided: Collection[str]) -> bool:
    parameters = match(bound.operation.parsed_forms, bound.inputs)
    pairs = zip(parameters, bound.node.inputs, strict=True)
    return any(
        name in undecided and (isinstance(parameter, OptionalTensor) or parameter.default is None)
        for parameter, name in pairs
    )
