"""One operator of a model, runnable on its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from core_ops import ops
from core_ops.model import Array, Graph, Node, Operand
from core_ops.model.storage import parts
from core_ops.model.types import C64, F32, SUBGRAPH
from core_ops.profiles import Profile
from core_ops.runtime.program import Program
from core_ops.schema import Operation, Weighted
from core_ops.schema.forms import match

Values = Mapping[str, Operand]  # tensors with their elements, by their names in the graph


def elements(operand: Operand) -> Array:
    assert operand.data is not None
    return parts(operand.data)


def as_real(operand: Operand) -> Operand:
    """A complex tensor is judged as the float32 tensor of its parts."""
    return Operand(F32).holding(elements(operand)) if operand.type is C64 else operand


@dataclass(frozen=True, eq=False)
class Layer:
    position: int
    op: str  # as the model file calls it
    graph: Graph  # its inputs are what the operator reads of other layers, or of the model's

    @cached_property
    def _program(self) -> Program:
        return Program(self.graph)

    @property
    def operations(self) -> list[type[Operation]]:
        """Those that it was loaded as."""
        return [ops.find(node.op) for node in self.graph.nodes]

    @property
    def quantizes_its_input(self) -> bool:
        """Whether it is a dynamic-range layer: floats in and out, and quantized weights."""
        inputs = [self.graph.operands[key].type for key in self.graph.inputs]
        return (
            any("dynamic_range" in x.profile_fields for x in self.operations)
            and any(type.is_float for type in inputs)
            and any(x.type.scheme.per for x in self.graph.operands.values())
        )

    @property
    def weighted(self) -> Weighted | None:
        return next((x.weighted for x in self.operations if x.weighted), None)

    @property
    def constants(self) -> dict[str, Operand]:
        return {key: x for key, x in self.graph.operands.items() if x.data is not None}

    def parameters(self) -> Iterator[tuple[str, str]]:
        """The name of each parameter of its operations, with the operand that is passed for it."""
        for node in self.graph.nodes:
            arguments = [None if key is None else self.graph.operands[key] for key in node.inputs]
            parameters = match(ops.find(node.op).parsed_forms, arguments)
            for parameter, key in zip(parameters, node.inputs, strict=True):
                if key is not None:
                    yield parameter.name, key

    def run(self, values: Values, profile: Profile) -> dict[str, Operand]:
        return self._program.run([values[key] for key in self.graph.inputs], profile).outputs

    def altered(self, operands: Values) -> "Layer":
        """The same layer with other constants, or other metadata."""
        graph = replace(self.graph, operands={**self.graph.operands, **operands})
        return replace(self, graph=graph)


def subgraph(
    whole: Graph, operands: Values, nodes: Sequence[Node], outputs: Sequence[str]
) -> Graph:
    """These nodes alone. Whatever they read that is neither constant nor theirs is an input."""
    written = {key for node in nodes for key in node.outputs}
    keys = [key for node in nodes for key in (*node.inputs, *node.outputs)]
    used = {key: operands[key] for key in keys if key is not None}
    inputs = tuple(key for key, x in used.items() if x.data is None and key not in written)
    has_calls = any(operand.type is SUBGRAPH for operand in used.values())
    subgraphs = whole.subgraphs if has_calls else {}
    return Graph(
        used,
        tuple(nodes),
        inputs,
        tuple(outputs),
        subgraphs,
        whole.format,
        whole.dialect,
        scalars_as_vectors=whole.scalars_as_vectors,
    )


# Given a hidden layer, all values so far and one of its outputs, what to go on with in its place.
Disturbance = Callable[[Layer, Values, str], Operand]


@dataclass(frozen=True)
class Span:
    """A layer, after those before it whose results the device did not show."""

    hidden: tuple[Layer, ...]
    last: Layer
    given: Values

    @property
    def layers(self) -> tuple[Layer, ...]:
        return *self.hidden, self.last

    def inputs(self, profile: Profile, disturb: Disturbance | None = None) -> dict[str, Operand]:
        """What the last layer reads."""
        values = dict(self.given)
        for layer in self.hidden:
            results = layer.run(values, profile)
            for key in [key for key in results if key not in self.given]:
                values[key] = results[key]
                if disturb:
                    values[key] = disturb(layer, values, key)
        return values

    def reading(self, key: str, zero_point: int) -> "Span | None":
        """The same span, taking a given tensor to have this zero point, if its type can."""
        moved = replace(self.given[key], zero_point=zero_point)
        if not moved.type.zero_points[0] <= zero_point <= moved.type.zero_points[1]:
            return None
        declared = {key: moved.shaped(moved.shape)}
        layers = [x.altered(declared) if key in x.graph.inputs else x for x in self.layers]
        return Span(tuple(layers[:-1]), layers[-1], {**self.given, key: moved})

    def run(self, profile: Profile, disturb: Disturbance | None = None) -> dict[str, Operand]:
        return self.last.run(self.inputs(profile, disturb), profile)
