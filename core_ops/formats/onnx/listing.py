"""Numbering the tensors and operators of an ONNX graph, which only names them."""

from collections.abc import Iterator, Mapping
from typing import Any

from onnx import AttributeProto, GraphProto, NodeProto, TypeProto

from core_ops.errors import Invalid, Malformed, quote
from core_ops.formats.onnx import schemas, tensors
from core_ops.model import Operand
from core_ops.model.source import SourceMap, SourceOperator, SourceTensor

_SHOWN = {
    getattr(AttributeProto, name)
    for name in ("FLOAT", "INT", "STRING", "FLOATS", "INTS", "STRINGS")
}


class Listing:
    """The tensors are the inputs, then the initializers, then each node's outputs.

    An initializer that is also listed as an input is a constant. An operator's inputs end with
    what its subgraphs read from this graph.
    """

    def __init__(self, graph: GraphProto, given: Mapping[str, Operand]) -> None:
        if graph.sparse_initializer:
            raise Invalid("the model has sparse initializers, which opserve does not support")
        self.nodes = graph.node
        self.initializers = {x.name: x for x in graph.initializer if x.name not in given}
        self.stated = {x.name: x.type for x in (*graph.value_info, *graph.output, *graph.input)}
        self.indices: dict[str, int] = {}
        self._tensors: list[SourceTensor] = []
        names = [x.name for x in graph.input if x.name not in self.initializers]
        added = {name: self._add(name) for name in given or names}
        inputs = [i for name, i in added.items() if name not in given or given[name].data is None]
        for name, stored in self.initializers.items():
            tensor = self._tensors[self._add(name)]
            tensor.type, tensor.shape = tensors.type_name(stored.data_type), tuple(stored.dims)
            tensor.is_constant = True
        operators = list(map(self._operator, graph.node))
        outputs = tuple(self._find(x.name, "the graph") for x in graph.output)
        self.source = SourceMap(self._tensors, operators, tuple(inputs), outputs)

    def _add(self, name: str) -> int:
        if not isinstance(name, str) or not name:
            raise Malformed("a tensor's name is empty, or is not UTF-8")
        if name in self.indices:
            raise Malformed(f"the tensor {quote(name)} is written twice")
        stated = self.stated.get(name) or TypeProto()
        type = tensors.type_name(stated.tensor_type.elem_type)
        self.indices[name] = len(self._tensors)
        self._tensors.append(SourceTensor(name, type, tensors.dimensions(stated)))
        return self.indices[name]

    def _find(self, name: str, reader: str) -> int:
        if name not in self.indices:
            cause = "which is no input or initializer, and which no earlier operator writes"
            raise Malformed(f"{reader} reads {quote(name)}, {cause}")
        return self.indices[name]

    def _operator(self, node: NodeProto) -> SourceOperator:
        if not all(isinstance(x, str) for x in (node.op_type, node.domain)):
            raise Malformed("an operator's name is not UTF-8")
        reader, names = f"a {quote(node.op_type)}", (*node.input, *captured(node))
        inputs = tuple(self._find(name, reader) if name else None for name in names)
        outputs = tuple(self._add(name) for name in node.output if name)
        options: dict[str, Any] = {
            str(x.name): schemas.value_of(x)
            for x in node.attribute
            if x.type in _SHOWN and not x.ref_attr_name
        }
        is_custom = bool(schemas.domain_of(node.domain)) or not node.op_type.isidentifier()
        return SourceOperator(node.op_type[:80], inputs, outputs, options, is_custom)


def captured(node: NodeProto) -> list[str]:
    """What a node's subgraphs read from the graphs around them."""
    graphs = [x.g for x in node.attribute if x.type == AttributeProto.GRAPH]
    return list(dict.fromkeys(name for graph in graphs for name in _free_names(graph)))


def _free_names(graph: GraphProto) -> Iterator[str]:
    own = {"", *(x.name for x in graph.input), *(x.name for x in graph.initializer)}
    for node in graph.node:
        yield from (name for name in (*node.input, *captured(node)) if name not in own)
        own.update(node.output)
    yield from (x.name for x in graph.output if x.name not in own)
