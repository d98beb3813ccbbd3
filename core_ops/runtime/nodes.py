"""Binding a graph's nodes, as far as what is known of their operands allows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from core_ops import ops
from core_ops.errors import Invalid, NotFound, OpserveError
from core_ops.model import Node, Operand
from core_ops.profiles import Dialect, Profile
from core_ops.runtime.structure import at_node
from core_ops.schema import Operation, OptionalTensor, bind
from core_ops.schema.forms import match

Operands = Mapping[str, Operand | None]  # None is a graph input that the caller omitted


@dataclass(frozen=True, slots=True)
class BoundNode:
    node: Node
    operation: type[Operation]
    inputs: list[Operand | None]
    outputs: list[Operand]  # as declared
    call: Operation | None  # None while an input may yet be omitted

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


def bind_node(
    node: Node,
    operands: Operands,
    declared: Mapping[str, Operand],
    profile: Profile,
    dialect: Dialect | None,
    undecided: Collection[str] = (),
) -> BoundNode:
    """`undecided` names graph inputs that a caller may still omit."""
    try:
        operation = ops.find(node.op)
    except NotFound as error:
        raise at_node(Invalid(error.detail), node) from None
    inputs = [None if name is None else operands[name] for name in node.inputs]
    outputs = [declared[name] for name in node.outputs]
    try:
        call = bind(operation, inputs, outputs, profile, dialect=dialect)
    except OpserveError as error:
        unbound = BoundNode(node, operation, inputs, outputs, None)
        if error.rule != "G1" and _may_be_omitted(unbound, undecided):
            return unbound
        raise unbound.blame(error) from None
    return BoundNode(node, operation, inputs, outputs, call)


def _may_be_omitted(bound: BoundNode, undecided: Collection[str]) -> bool:
    parameters = match(bound.operation.parsed_forms, bound.inputs)
    pairs = zip(parameters, bound.node.inputs, strict=True)
    return any(
        name in undecided and (isinstance(parameter, OptionalTensor) or parameter.default is None)
        for parameter, name in pairs
    )
