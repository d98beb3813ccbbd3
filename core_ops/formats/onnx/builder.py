"""Translating the nodes of one ONNX graph."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from onnx import FunctionProto, GraphProto, NodeProto, TensorProto, TypeProto

from core_ops.errors import Invalid, OpserveError, TooLarge, quote
from core_ops.formats import passes
from core_ops.formats.builder import GraphBuilder, NodeInput
from core_ops.formats.format import Translation
from core_ops.formats.onnx import FORMAT, deferring, functions, qdq, schemas, tensors
from core_ops.formats.onnx.context import OnnxContext, Translate, Value, Waiting
from core_ops.formats.onnx.listing import Listing, captured
from core_ops.formats.onnx.operators import translation_of
from core_ops.formats.onnx.sizes import Sizes, has_codes
from core_ops.model import Graph, Node, NotYetKnown, Operand, Shape
from core_ops.model.operand import merge_shapes
from core_ops.runtime.calls import Prepared
from core_ops.runtime.passes.fold import is_slow
from core_ops.runtime.structure import needed
from core_ops.schema import Operation

MAX_DEPTH = 32  # of functions and subgraphs inside each other
FOLDED_PER_BYTE = 4  # of a model's constants: what folding may produce
_SMALL_CONSTANT = 64 * 1024  # bytes by which folding may outgrow its inputs


@dataclass(slots=True)
class Shared:
    """What the graphs of one file have in common."""

    folder: Path | None
    functions: Mapping[tuple[str, str, str], FunctionProto]  # by domain, name and overload
    nodes_left: int  # that may yet be translated, with those of every call of a function
    bytes_left: int  # that folding may yet produce
    stored_left: int  # bytes of constants that may yet be read; each call of a function has its own
    depth: int = 0
    subgraphs: list["Builder"] = field(default_factory=list)
    templates: dict[Hashable, tuple[str, Graph]] = field(default_factory=dict)  # with names
    named: int = 0

    def constant(self, tensor: TensorProto) -> Operand:
        operand = tensors.from_tensor(tensor, self.folder)
        if tensors.is_external(tensor):
            self.bytes_left += FOLDED_PER_BYTE * operand.nbytes
        else:
            self.stored_left -= operand.nbytes
        if self.stored_left < 0:
            raise TooLarge("the model's functions expand to far more constants than it has bytes")
        return operand

    def new_name(self) -> str:
        """For a subgraph."""
        self.named += 1
        return str(self.named)


class Builder(GraphBuilder):
    def __init__(
        self,
        graph: GraphProto,
        opsets: schemas.Opsets,
        shared: Shared,
        given: Mapping[str, Operand] | None = None,
        name: str | None = None,
    ) -> None:
        """`given` is for a subgraph: its inputs, then what it reads of the graphs around it."""
        self.listing = Listing(graph, given or {})
        super().__init__(FORMAT, self.listing.source, name)
        self.opsets, self.shared, self._given = opsets, shared, given or {}
        self.position = 0  # of the file's operator that is being translated
        self.sizes = Sizes()
        self._stated_shapes: dict[str, Shape] = {}
        self._is_traced = given is None
        self._as_translated: tuple[Node, ...] = ()
        self._untyped: set[int] = set()  # tensors of unknown type, as their writers were refused

    def read_tensor(self, index: int) -> Operand:
        name = self.source.tensors[index].name
        if name in self._given:
            return self._given[name]
        if name in self.listing.initializers:
            return self.shared.constant(self.listing.initializers[name])
        stated = self.listing.stated.get(name, TypeProto())
        if index in self.source.inputs:
            return tensors.from_type(stated)
        # An output that is yet to be written. Its writer decides the type.
        if not stated.WhichOneof("value"):
            return deferring.ANY
        output = tensors.from_type(stated)
        self._stated_shapes[name] = output.shape
        return output

    def translate_operator(self, position: int) -> None:
        node, operator = self.listing.nodes[position], self.source.operators[position]
        self.position, start = position, len(self.calls)
        self._untyped.update(operator.outputs)
        self._translation(OnnxContext(self, node, (), self.opsets))
        if not self._untyped.isdisjoint(operator.inputs):
            return
        keys = [None if index is None else self.key(index) for index in operator.inputs]
        scope = dict(zip(captured(node), map(str, keys[len(node.input) :]), strict=True))
        results = self.apply(node, keys[: len(node.input)], self.opsets, scope)
        for index, result in zip(operator.outputs, filter(None, results), strict=True):
            self._assign(index, result, start)
        self._untyped.difference_update(operator.outputs)

    def apply(
        self,
        node: NodeProto,
        inputs: Sequence[str | None],
        opsets: schemas.Opsets,
        scope: Mapping[str, str] | None = None,
    ) -> list[str | None]:
        """Add the nodes that compute an operator. An output that it does not name is None."""
        op, shared = OnnxContext(self, node, inputs, opsets, scope), self.shared
        shared.nodes_left -= 1
        if shared.nodes_left < 0:
            raise TooLarge("the model's functions expand to far more operators than it has bytes")
        if shared.depth >= MAX_DEPTH:
            raise TooLarge(f"functions and subgraphs may nest {MAX_DEPTH} deep at most")
        translate, expected = self._translation(op), self._expected(op)
        start, shared.depth = len(self.calls), shared.depth + 1
        try:
            found = translate(op)
            op.refuse_unread()
        except NotYetKnown as missing:
            found = self.defer(op, expected, missing, start)
        finally:
            shared.depth -= 1
        results = [found] if isinstance(found, Value) else list(found)
        keys: list[str | None] = [None] * op.output_count
        for index in filter(op.wants, range(op.output_count)):
            if index >= len(results) or (result := results[index]) is None:
                raise Invalid(f"its output {index} is not supported")
            key = keys[index] = op.key(result)
            self._refine(key, expected[index])
        return keys

    def defer(
        self, op: OnnxContext, expected: Sequence[Operand | None], missing: NotYetKnown, start: int
    ) -> Sequence[Value | None]:
        """In place of the nodes from `start` on."""
        del self.calls[start:]
        outputs = missing.outputs if isinstance(missing, Waiting) else ()
        return deferring.call(op, outputs or expected)

    def _translation(self, op: OnnxContext) -> Translate:
        """A function of the file, or else opserve's own, or else the standard's function body."""
        if functions.local(op):
            return functions.expand
        if op.domain == "" and op.schema is None and schemas.find(op.name, "", schemas.NEWEST):
            raise Invalid(f"opset {op.opset} has no such operator")
        if op.domain == "" and schemas.is_outdated(op.name, op.opset):
            cause = f"it changed between opsets {op.opset} and {schemas.OLDEST}"
            raise Invalid(f"{cause}; convert the model with onnx.version_converter")
        if found := translation_of(op.domain, op.name):
            return found
        if op.schema and schemas.has_body(op.schema):
            return functions.expand
        where = f" in the domain {quote(op.domain)}" if op.domain else ""
        raise Invalid(f"opserve has no such operator{where}")

    def _expected(self, op: OnnxContext) -> list[Operand | None]:
        """The outputs, as far as the standard's inference knows them."""
        # It would copy a constant's weights, and go through a subgraph at every level above it.
        if op.schema is None or op.name in ("Constant", "If", "Loop", "Scan"):
            return [None] * op.output_count
        inputs = [None if key is None else self.inferred[key] for key in op.given]
        found = schemas.infer(op.schema, op.node, inputs, op.opsets)
        return [tensors.from_type(x) if x and x.tensor_type.elem_type else None for x in found]

    def _refine(self, key: str, expected: Operand | None) -> None:
        """Declare the sizes that only the standard knows yet, so that a run checks them."""
        own = self.inferred[key]
        if expected is None or own.is_shaped or key in self._taken:
            return
        if (shape := merge_shapes(own.shape, expected.shape)) is not None:
            self.declared[key] = self.inferred[key] = own.shaped(shape)

    def _assign(self, index: int, result: str, start: int) -> None:
        """Make a tensor of the file of what the nodes from `start` on have computed."""
        key, operand = self.source.tensors[index].key, self.inferred[result]
        self.declared[key], self.inferred[key] = self.declared[result], operand
        if operand.data is not None:
            return
        if result in self.sizes.coded:
            self.sizes.coded[key] = self.sizes.coded[result]
        own = self.calls[start:]
        if result in self._taken or not any(result in node.outputs for node, _ in own):
            self.add_node("CAST", [result], [key], self.position)
            return
        for place, (node, call) in enumerate(own, start):
            inputs = tuple(key if name == result else name for name in node.inputs)
            outputs = tuple(key if name == result else name for name in node.outputs)
            self.calls[place] = replace(node, inputs=inputs, outputs=outputs), call

    def add_node(
        self, op: str, inputs: Sequence[NodeInput], outputs: Sequence[str], position: int
    ) -> None:
        """A node of constants is run at once, so that later translations see its results."""
        super().add_node(op, inputs, outputs, position)
        node, call = self.calls[-1]
        if not call or not call.foldable:
            return
        given = [None if name is None else self.inferred[name] for name in node.inputs]
        coded = self.sizes.stand_ins(node, given, call.results[0])
        results = self._fold(call, coded or given) if call.is_complete else None
        if results is None:
            if op == "SHAPE" and given[0]:
                self.sizes.measure(node, given[0], call.results[0])
        elif coded and has_codes(data := np.asarray(results[0])):
            self.sizes.coded[outputs[0]] = data
        else:
            self.declared.update(zip(outputs, results, strict=True))
            self.inferred.update(zip(outputs, results, strict=True))
            self.calls.pop()

    def _fold(self, call: Operation, inputs: Sequence[Operand | None]) -> list[Operand] | None:
        if call.reads_elements and any(x and x.data is None for x in inputs):
            return None
        read = sum(x.nbytes for x in inputs if x)
        written = sum(y.nbytes if y.is_shaped else read for y in call.results)
        if written > min(read + _SMALL_CONSTANT, self.shared.bytes_left) or is_slow(call, inputs):
            return None
        if call.is_copy() and (first := inputs[0]) and first.data is not None:
            return [call.results[0].holding(first.data.reshape(call.results[0].array_shape))]
        self.shared.bytes_left -= written
        try:
            return Prepared(call, inputs).run([x.data if x else None for x in inputs])
        except OpserveError:
            return None  # it is refused if and when it runs, which an untaken branch never does

    def subgraph(
        self, graph: GraphProto, opsets: schemas.Opsets, given: Mapping[str, Operand]
    ) -> tuple[str, list[Operand]]:
        """Translates one. Returns its name and its outputs."""
        builder = Builder(graph, opsets, self.shared, given, self.shared.new_name())
        self.shared.subgraphs.append(builder)
        builder.translate()
        return str(builder.name), [builder.inferred.get(x, deferring.ANY) for x in builder._outputs]

    @property
    def _outputs(self) -> list[str]:
        return [self.source.tensors[index].key for index in self.source.outputs]

    @property
    def is_refused(self) -> bool:
        return bool(self._unsupported)

    def translate(self) -> None:
        super().translate()
        if self.is_refused:
            return
        self._as_translated = tuple(node for node, _ in self.calls)
        groups: passes.Pass = qdq.Groups(self)
        for rewrite in groups, *passes.ALL:
            passes.Rewriter(self, self._outputs).run(rewrite)
        traced = [name for node in self._as_translated for name in node.outputs]
        kept = set(needed([x for x, _ in self.calls], self._outputs + traced * self._is_traced))
        self.calls = [call for call in self.calls if call[0] in kept]

    def _graph(self) -> Graph:
        graph = super()._graph()
        if not self._is_traced:
            return graph
        keys = {x for node in self._as_translated for x in (*node.inputs, *node.outputs) if x}
        keys.update(graph.operands)
        operands = {key: x for key, x in self.declared.items() if key in keys}
        return replace(graph, operands=operands, as_translated=self._as_translated)

    def translation(self) -> Translation:
        """Translate a main graph, with all that it calls."""
        self.translate()
        whole = self.finish(self.shared.subgraphs)
        subgraphs = {**whole.graph.subgraphs, **dict(self.shared.templates.values())}
        graph = replace(whole.graph, subgraphs=subgraphs, stated_shapes=self._stated_shapes)
        return replace(whole, graph=graph)
