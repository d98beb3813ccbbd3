"""Translating a deferred operator, once more is known of its inputs."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto

from core_ops.errors import Invalid
from core_ops.formats.onnx import schemas
from core_ops.formats.onnx.builder import Builder, Shared
from core_ops.formats.onnx.context import OnnxContext, Value, Waiting
from core_ops.model import Graph, NotYetKnown, Operand
from core_ops.model.graph import KEPT_SPECIALIZATIONS
from core_ops.runtime.caches import BoundedCache


class _Specializer(Builder):
    """For a graph of the one operator, which cannot be deferred again."""

    def defer(
        self, op: OnnxContext, expected: Sequence[Operand | None], missing: NotYetKnown, start: int
    ) -> Sequence[Value | None]:
        if self.shared.depth > 1:  # a part of the operator
            return super().defer(op, expected, missing, start)
        raise missing

    def sources(self, key: str | None) -> set[str]:
        """The operands that one is computed from."""
        found: set[str | None] = {key}
        for node, _ in reversed(self.calls):
            if not found.isdisjoint(node.outputs):
                found.update(node.inputs)
        return {name for name in found if name}


class Template:
    """Gives the graph for some inputs. The values that the translation read are built into it."""

    def __init__(
        self, node: NodeProto, opsets: schemas.Opsets, shared: Shared, given: Mapping[str, Operand]
    ) -> None:
        outputs = [ValueInfoProto(name=name) for name in node.output if name]
        self._graph, self._opsets = GraphProto(node=[node], output=outputs), opsets
        self._shared, self._given = replace(shared, depth=0, subgraphs=[], templates={}), given
        self._inputs = [name for name, operand in given.items() if operand.data is None]
        self._read: frozenset[str] = frozenset()
        self._graphs: BoundedCache[Graph] = BoundedCache()

    def __call__(self, operands: Sequence[Operand]) -> Graph:
        inputs = dict(zip(self._inputs, operands, strict=True))
        while True:
            read = self._read
            values = {name: x.data for name, x in inputs.items() if name in read}
            key: Hashable = (
                tuple(x.signature for x in operands),
                tuple((name, x.tobytes()) for name, x in values.items() if x is not None),
            )
            if graph := self._graphs.get(key):
                return graph
            known = {
                name: x.shaped(x.shape, None if values.get(name) is None else np.array(x.data))
                for name, x in inputs.items()
            }
            shared = replace(self._shared, subgraphs=[], templates={})
            builder = _Specializer(self._graph, self._opsets, shared, {**self._given, **known})
            try:
                graph = self._translated(builder)
            except Waiting as missing:
                if not (wanted := builder.sources(missing.wanted) & (inputs.keys() - read)):
                    raise
                self._read = read | wanted
            else:
                self._graphs.put(key, graph, 1, KEPT_SPECIALIZATIONS)
                return graph

    def _translated(self, builder: Builder) -> Graph:
        """It takes every input, under a name of its own if the value is built in."""
        graph = builder.translation().graph
        if graph.refusals:
            raise Invalid(builder.source.operators[0].refusal or graph.refusals[0])
        unused = {
            f"{name}, unused": self._given[name]
            for name in self._inputs
            if name not in graph.inputs
        }
        inputs = tuple(x if x in graph.inputs else f"{x}, unused" for x in self._inputs)
        return replace(graph, operands={**graph.operands, **unused}, inputs=inputs, names=None)
