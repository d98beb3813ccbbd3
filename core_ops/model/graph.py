"""A graph as its author gave it, before any check."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from core_ops.errors import Invalid, either, quote, suggest
from core_ops.model.metadata import Metadata
from core_ops.model.operand import Operand, Shape
from core_ops.model.source import SourceMap, SourceOperator, SourceTensor
from core_ops.model.types import canonical_name
from core_ops.profiles import Dialect

KEPT_SPECIALIZATIONS = 64  # of one template


@dataclass(frozen=True, slots=True)
class Node:
    op: str
    inputs: tuple[str | None, ...]
    outputs: tuple[str, ...]
    position: int  # in the request or the model file, where several nodes may share one
    is_declined: bool = False  # by a delegate, for a reason that only the file shows


class Variable(NamedTuple):
    """A tensor that a model keeps from one call to the next, as callers see it."""

    declared: Operand  # its metadata, with UNKNOWN where a dimension may vary
    initial: Operand


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    """It has no side effects. If its model has state, it starts from the initial one."""

    operands: Mapping[str, Operand]
    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    subgraphs: Mapping[str, "Graph"] = field(default_factory=dict)
    format: str = "json"
    dialect: Dialect | None = None  # None leaves it to the profile
    file: SourceMap | None = None  # if it was imported from one; read it as `source`
    warnings: tuple[str, ...] = ()  # what is unusual in the file, but harmless
    usual_shapes: tuple[Shape, ...] = ()  # of the inputs, if the file gives them
    # What the file says of outputs. It describes those that inference cannot, and binds none.
    stated_shapes: Mapping[str, Shape] = field(default_factory=dict)
    scalars_as_vectors: bool = False  # callers see a tensor of rank 0 as [1]
    # What callers call the inputs and the outputs, where that is not what the operands are called.
    names: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    refusals: tuple[str, ...] = ()  # all that keeps it from running
    metadata: Metadata = field(default_factory=Metadata)
    signatures: Mapping[str, "Graph"] = field(default_factory=dict)  # they share `state`
    state: Mapping[str, Variable] = field(default_factory=dict)
    stepping: "Graph | None" = None  # the same, but it carries the variables that it uses
    carried: tuple[str, ...] = ()  # the variables that are its last inputs and its last outputs
    # The nodes before an import rewrote them, if it did: each operator's own, as `compare` runs
    # them. `nodes` then has some that only a trace needs.
    as_translated: tuple[Node, ...] = ()
    # For a template, which is a subgraph without nodes: the graph to run on some inputs. Those
    # that are constants have their data. It raises NotYetKnown if it needs more.
    specialize: "Callable[[Sequence[Operand]], Graph] | None" = None

    @property
    def input_names(self) -> tuple[str, ...]:
        """For callers, who give the carried variables apart."""
        return self.names[0] if self.names else self.inputs

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.names[1] if self.names else self.outputs

    @property
    def declared_inputs(self) -> dict[str, Operand]:
        """The inputs' metadata, as callers name and see them."""
        pairs = zip(self.input_names, self.inputs, strict=False)
        return {name: self.declared(key) for name, key in pairs}

    def name_of_input(self, key: str) -> str:
        return dict(zip(self.inputs, self.input_names, strict=False)).get(key, key)

    def split_inputs(
        self, inputs: Sequence[Operand]
    ) -> tuple[Sequence[Operand], dict[str, Operand]]:
        """Of all its inputs: those that callers give, and the carried variables by name."""
        count = len(inputs) - len(self.carried)
        return inputs[:count], dict(zip(self.carried, inputs[count:], strict=True))

    def signature(self, name: str) -> "Graph":
        """It may have refusals."""
        if name not in self.signatures:
            raise no_such_signature(name, list(self.signatures))
        return replace(self.signatures[name], signatures=self.signatures)

    def is_same_subgraph(self, other: "Graph") -> bool:
        """Whether it is the same part of the same file, as most files' one signature is."""
        return self.source.tensors is other.source.tensors

    def runnable(self, signature: str | None = None) -> "Graph":
        """Itself, or one of its signatures."""
        graph = self if signature is None else self.signature(signature)
        if graph.refusals:
            raise cannot_run(graph.refusals, signature)
        return graph

    @property
    def source(self) -> SourceMap:
        """A graph in JSON is its own source, once checked: its operands are numbered in order."""
        if self.file:
            return self.file
        index = {name: place for place, name in enumerate(self.operands)}
        operators = [
            SourceOperator(
                canonical_name(node.op),
                tuple(None if name is None else index[name] for name in node.inputs),
                tuple(index[name] for name in node.outputs),
            )
            for node in self.nodes
        ]
        return SourceMap(
            [_source_tensor(name, operand) for name, operand in self.operands.items()],
            operators,
            tuple(index[name] for name in self.inputs),
            tuple(index[name] for name in self.outputs),
        )

    def declared(self, key: str) -> Operand:
        """An input's metadata as callers see it, by its operand's name."""
        return self.to_caller(self.operands[key])

    def to_caller(self, operand: Operand) -> Operand:
        """One of the graph's tensors, with or without data, as callers see it."""
        if self.scalars_as_vectors and operand.type.is_tensor and _has_shape(operand, ()):
            return _reshaped(operand, (1,))
        return operand

    def from_caller(self, name: str, given: Operand) -> Operand:
        """What a caller gives for an input, as the graph takes it."""
        if (
            self.scalars_as_vectors
            and _has_shape(given, (1,))
            and _has_shape(self.operands[name], ())
        ):
            return _reshaped(given, ())
        return given


def no_such_signature(name: str, known: Sequence[str]) -> Invalid:
    listed = f"; use {either(map(quote, known[:20]))}" if known else "; it has none"
    cause = f"the model has no signature {quote(name)}{suggest(name, known[:2000])}{listed}"
    return Invalid(cause, operand="signature")


def cannot_run(refusals: Sequence[str], signature: str | None) -> Invalid:
    what = "the model" if signature is None else f"the signature {quote(signature)}"
    lines = "".join(f"\n- {refusal}" for refusal in refusals)
    return Invalid(f"{what} has parts that opserve cannot run:{lines}")


def _source_tensor(name: str, operand: Operand) -> SourceTensor:
    return SourceTensor(
        name,
        operand.type.name,
        is_constant=operand.data is not None,
        scales=operand.channel_scales or (operand.scale,) * bool(operand.scale),
        zero_points=(operand.zero_point,),
        key=name,
    )


def _has_shape(operand: Operand, shape: Shape) -> bool:
    return operand.is_shaped and operand.shape == shape


def _reshaped(operand: Operand, shape: Shape) -> Operand:
    return operand.shaped(shape, None if operand.data is None else operand.data.reshape(shape))
