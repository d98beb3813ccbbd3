"""A model as its file lists it: numbered tensors, and operators that can run one at a time."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from core_ops import formats
from core_ops.errors import Invalid
from core_ops.model import Node, Operand
from core_ops.profiles import Profile
from core_ops.runtime.plan import Plan
from core_ops.runtime.program import Inputs, Program
from core_ops.runtime.state import State
from core_ops.runtime.structure import execution_order
from core_ops.trace.layer import Layer, Span, Values, subgraph

Observer = Callable[[Node, Mapping[str, Operand]], None]


class Tensor(NamedTuple):
    number: int  # its index in the file, or its place among a graph's `operands`
    name: str
    key: str  # its operand's name in the graph


class Operator(NamedTuple):
    op: str
    outputs: list[Tensor]
    fused_into: int | None


def _checked(program: Program) -> Plan:
    """Under the format's default profile, or for a graph beyond NNAPI the one that allows it."""
    try:
        return program.plan()
    except Invalid:
        if wider := program.profile.beyond_nnapi:
            return program.plan(wider)
        raise


class Network:
    def __init__(self, program: Program) -> None:
        """In a model with state, each variable that it uses is one more input."""
        self.program, self.graph = program, program.stepping.graph
        self.plan = _checked(program.stepping)
        self.profile = self.plan.profile
        file = self.graph.source
        self.tensors = [Tensor(i, x.name, x.key) for i, x in enumerate(file.tensors)]
        carried = zip(self.graph.carried, self.graph.inputs[len(file.inputs) :], strict=True)
        # The state before the call, by the variables' names. Its numbers follow the file's.
        self.state = {
            name: Tensor(number, f"state/{name}", key)
            for number, (name, key) in enumerate(carried, len(self.tensors))
        }
        self.tensors += self.state.values()
        self.operators = [
            Operator(op.name, [self.tensors[i] for i in op.outputs], op.fused_into)
            for op in file.operators
        ]

    @cached_property
    def aliases(self) -> dict[str, Tensor]:
        """A signature's names for its inputs and outputs, but for those that a tensor has."""
        graph, taken = self.program.graph, {name for x in self.tensors for name in (x.name, x.key)}
        names, source = (*graph.input_names, *graph.output_names), graph.source
        pairs = zip(names, (*source.inputs, *source.outputs), strict=True)
        return {name: self.tensors[index] for name, index in pairs if name not in taken}

    def state_of(self, tensor: Tensor) -> Tensor | None:
        """What a run reads in place of a tensor of the file that is itself a variable."""
        return None if tensor.key in self.graph.operands else self.state.get(tensor.key)

    @classmethod
    def read(
        cls, data: formats.Buffer, folder: Path | None = None, signature: str | None = None
    ) -> "Network":
        """From a model's file, as `formats.read` takes it."""
        return cls(Program(formats.read(data, folder, signature)))

    @cached_property
    def operands(self) -> dict[str, Operand]:
        """As checking leaves them: what follows from constants alone is constant too."""
        inferred = self.plan.operands
        return {
            key: operand if operand.data is not None else inferred[key] or operand
            for key, operand in self.graph.operands.items()
        }

    @cached_property
    def varying(self) -> list[Tensor]:
        """The tensors that differ from run to run: the inputs, then each operator's outputs."""
        by_key = {tensor.key: tensor for tensor in reversed(self.tensors)}
        inputs = [by_key[key] for key in self.graph.inputs]
        outputs = [tensor for operator in self.operators for tensor in operator.outputs]
        return inputs + [tensor for tensor in outputs if tensor.key in self.writers]

    @cached_property
    def copies_of_state(self) -> dict[str, str]:
        """For a variable as the call found it, the first tensor of the file that is a copy."""
        before, own = {x.key for x in self.state.values()}, {x.key for x in self.varying}
        copies: dict[str, str] = {}
        for bound in self.plan.nodes:
            if bound.call and bound.call.is_copy():
                source, copy = str(bound.node.inputs[0]), bound.node.outputs[0]
                if source not in before or copy not in own:
                    continue
                x, y = self.operands[source], self.operands[copy]
                if x.is_shaped and y.is_shaped and x.signature == y.signature:
                    copies.setdefault(source, copy)
        return copies

    @cached_property
    def layers(self) -> list[Layer]:
        """The operators that are not constant, each after those that it reads from."""
        by_position: dict[int, list[Node]] = defaultdict(list)
        in_order = self.graph.as_translated or execution_order(self.graph)
        for node in in_order:
            if any(self.operands[key].data is None for key in node.outputs):
                by_position[node.position].append(node)
        # Beside an operator's own outputs, the state that it leaves for another.
        readers = {key: node.position for node in in_order for key in node.inputs}
        layers = []
        for position, nodes in by_position.items():
            operator = self.operators[position]
            own = [tensor.key for tensor in operator.outputs]
            written = [key for node in nodes for key in node.outputs]
            outputs = [key for key in own if key in written]
            outputs += [x for x in written if x not in own and readers.get(x, position) != position]
            graph = subgraph(self.graph, self.operands, nodes, outputs)
            layers.append(Layer(position, operator.op, graph))
        return layers

    @cached_property
    def writers(self) -> dict[str, Layer]:
        return {key: layer for layer in self.layers for key in layer.graph.outputs}

    def observe(
        self, inputs: Inputs, state: State, observer: Observer, profile: Profile | None = None
    ) -> State:
        """Run the whole model, and show the observer each node's outputs as callers see them."""

        def show(node: Node, outputs: Mapping[str, Operand]) -> None:
            observer(node, {key: self.graph.to_caller(x) for key, x in outputs.items()})

        return self.program.step(inputs, state, profile or self.profile, show)[1]

    def observe_from(self, known: Values, observer: Observer) -> None:
        """The same, on the inputs and the state among these tensors."""
        inputs = [known[key] for key in self.graph.inputs[: len(self.graph.input_names)]]
        self.observe(inputs, {name: known[x.key] for name, x in self.state.items()}, observer)

    def span(self, last: Layer, known: Values) -> Span:
        """All that must run to get from the known tensors to this layer's outputs."""
        hidden: set[Layer] = set()
        given: dict[str, Operand] = {}
        wanted = list(last.graph.inputs)
        while wanted:
            key = wanted.pop()
            if key in known:
                given[key] = known[key]
            elif (writer := self.writers[key]) not in hidden:
                hidden.add(writer)
                wanted += writer.graph.inputs
        in_order = [layer for layer in self.layers if layer in hidden] if hidden else []
        return Span(tuple(in_order), last, given)
