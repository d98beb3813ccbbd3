"""From a `.tflite` file's records to a graph."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from core_ops.errors import Invalid, Malformed, OpserveError, quote
from core_ops.formats.builder import GraphBuilder
from core_ops.formats.format import Format, Translation
from core_ops.formats.tflite import options, parsing
from core_ops.formats.tflite.context import TfliteContext
from core_ops.formats.tflite.metadata import with_metadata
from core_ops.formats.tflite.operators import translation_of
from core_ops.formats.tflite.operators.randomized import with_stream_positions
from core_ops.formats.tflite.records import File, Operator, Signature, Subgraph, Tensor
from core_ops.formats.tflite.signatures import as_signature
from core_ops.formats.tflite.state import StateRewriter, holding, starting_from_zero
from core_ops.formats.tflite.tensor_lists import item_writes
from core_ops.formats.tflite.tensors import declared_shape, to_operand, unpacked
from core_ops.formats.tflite.variables import Variables
from core_ops.model import Graph, Operand, show_shape
from core_ops.model.graph import Variable
from core_ops.model.limits import Meter, metered
from core_ops.model.operand import merge_shapes
from core_ops.model.source import SourceMap, SourceOperator, SourceTensor
from core_ops.profiles import Dialect
from core_ops.runtime.program import Program

_TINY_SCALE = 1e-20
_TAKE_4_BITS = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "EMBEDDING_LOOKUP", "DEQUANTIZE"


class _Builder(GraphBuilder):
    def __init__(
        self,
        subgraph: Subgraph,
        subgraphs: Sequence[Subgraph],
        constants: dict[Hashable, Operand],
        name: str | None = None,
    ) -> None:
        """All of a file's builders share `constants`, so that equal weights are packed once."""
        tensors = list(map(_source_tensor, subgraph.tensors))
        operators = list(map(_source_operator, subgraph.operators))
        source = SourceMap(tensors, operators, subgraph.inputs, subgraph.outputs)
        super().__init__(FORMAT, source, name)
        self._subgraph, self._inputs = subgraph, set(subgraph.inputs)
        self._subgraphs, self._item_writes = subgraphs, item_writes(subgraph) if name else {}
        for position, write in self._item_writes.items():
            for part in write.parts:
                self.fuse(part, position)
        self._constants = constants
        others = (x for x in subgraph.operators if x.name not in _TAKE_4_BITS)
        self._unpacked = {*subgraph.outputs, *(index for x in others for index in x.inputs)}

    def read_tensor(self, index: int) -> Operand:
        tensor = self._subgraph.tensors[index]
        if tensor.unread:
            field = next(iter(tensor.unread))
            raise Invalid(f"tensors that set `{field}` are not supported")
        operand = to_operand(tensor, index in self._inputs, lambda what: self.warn(what, index))
        if index in self._unpacked:
            operand = unpacked(operand)
        if operand.data is None and not self.is_written(index) and _is_empty(tensor):
            return operand.holding(np.zeros(tensor.shape, operand.type.dtype))
        if operand.data is None or tensor.buffer is None or tensor.sparsity:
            return operand
        return self._constants.setdefault((id(tensor.buffer), operand.signature), operand)

    def translate_operator(self, position: int) -> None:
        context = TfliteContext(self, self._subgraph, position, self._subgraphs)
        write = self._item_writes.get(position)
        translate = write.translate if write else translation_of(context.record)
        defaults = options.defaults(context.record)
        translate(context)
        context.refuse_unread(defaults)

    def translate(self) -> None:
        super().translate()
        oddity = f"the scale is under {_TINY_SCALE:g}, where runtimes overflow and disagree"
        for index, tensor in enumerate(self._subgraph.tensors):
            if tensor.buffer is None and any(0 < scale < _TINY_SCALE for scale in tensor.scales):
                self.warn(oddity, index)


def _is_empty(tensor: Tensor) -> bool:
    """An empty constant has no buffer to show that it is one."""
    return min(tensor.shape, default=1) == 0 and len(tensor.shape) <= 8 and max(tensor.shape) <= 128


def _source_tensor(tensor: Tensor) -> SourceTensor:
    shape = tuple(None if size < 0 else size for size in tensor.signature)
    is_constant = tensor.buffer is not None
    return SourceTensor(
        tensor.name, tensor.type, shape, is_constant, tensor.scales, tensor.zero_points
    )


def _source_operator(operator: Operator) -> SourceOperator:
    inputs = tuple(None if index < 0 else index for index in operator.inputs)
    return SourceOperator(
        operator.name, inputs, operator.outputs, operator.options, operator.is_custom
    )


class _Importer:
    """An *entry* is a subgraph that a caller can run: the first, or a signature's."""

    def __init__(self, file: File) -> None:
        self._subgraphs = list(map(with_stream_positions, file.subgraphs))
        entries = {0, *(x.subgraph for x in file.signatures if x.subgraph < len(file.subgraphs))}
        self._variables = variables = Variables(self._subgraphs, sorted(entries))
        self._constants: dict[Hashable, Operand] = {}
        self._initial = {name: starting_from_zero(x) for name, x in variables.values.items()}
        self._unset = variables.values.keys() - variables.tensors.keys()
        self._refusals: list[str] = []  # of the subgraphs that give the initial state
        for number in variables.initializers:
            try:
                self._initialize(number)
            except OpserveError as error:
                self._refusals.append(f"CALL_ONCE's subgraph {number}: {error}")
        self.state: dict[str, Variable] = {}
        for name, tensor in self._initial.items():
            with suppress(OpserveError):  # the entries that use it are refused
                if name in variables.mutable and variables.tensors.get(name, 0) in entries:
                    self.state[name] = _variable(tensor)

    def _initialize(self, number: int) -> None:
        carried = [name for name in self._initial if name in self._variables.uses[number].assigned]
        graph = self._translated(number, carried).graph
        if graph.refusals:
            raise Invalid("; ".join(graph.refusals))
        if carried:
            graph = replace(graph, scalars_as_vectors=False)
            before = [to_operand(self._initial[name], False, _ignore) for name in carried]
            outputs = list(Program(graph).run(before).outputs.values())
            for name, value in zip(carried, outputs[-len(carried) :], strict=True):
                self._initial[name] = holding(self._variables.values[name], np.asarray(value))
            self._unset.difference_update(carried)

    def entry(self, number: int) -> Translation:
        translation, uses = self._translated(number, ()), self._variables.uses[number]
        used = [name for name in self._initial if name in uses.used]
        oddity = "has no initial value in the file, and starts from zero"
        warnings = [f"the variable {quote(x)} {oddity}" for x in used if x in self._unset]
        graph = translation.graph
        if uses.calls_once or uses.used - self._variables.tensors.keys():
            graph = replace(graph, refusals=(*graph.refusals, *self._refusals))
        carried = [name for name in used if name in self.state]
        if carried and not graph.refusals:
            names = graph.input_names, graph.output_names
            stepping = replace(self._stepping(number, carried), names=names)
            graph = replace(graph, stepping=stepping, refusals=stepping.refusals)
        graph = replace(graph, state=self.state, warnings=(*graph.warnings, *warnings))
        return replace(translation, graph=graph)

    def _stepping(self, number: int, carried: Sequence[str]) -> Graph:
        translation = self._translated(number, carried)
        graph, refusals = translation.graph, []
        if graph.refusals:
            return graph
        for name, key in zip(carried, graph.outputs[-len(carried) :], strict=True):
            shape = graph.to_caller(translation.operands[key]).shape
            if merge_shapes(shape, fixed := self.state[name].declared.shape) is None:
                change = f"from {show_shape(fixed)} to {show_shape(shape)}"
                refusals.append(f"the variable {quote(name)}: its shape would change {change}")
        return replace(graph, carried=tuple(carried), refusals=tuple(refusals))

    def _translated(self, entry: int, carried: Sequence[str]) -> Translation:
        """A subgraph, and all that it calls. A called subgraph's name is its index."""
        rewriter = StateRewriter(self._variables, self._initial, entry, carried)
        top = rewriter.subgraph(entry)
        main, called = _Builder(top, self._subgraphs, self._constants), dict[str, _Builder]()
        main.translate()
        waiting = list(main.called)
        while waiting:
            if (name := waiting.pop()) in called:
                continue
            if not 0 < int(name) < len(self._subgraphs) or int(name) == entry:
                cause = f"there are {len(self._subgraphs) - 1} to call"
                raise Malformed(f"an operator calls subgraph {name}; {cause}")
            called[name] = _Builder(
                rewriter.subgraph(int(name)), self._subgraphs, self._constants, name
            )
            called[name].translate()
            waiting += called[name].called
        translation = main.finish(list(called.values()))
        graph = replace(
            translation.graph,
            file=_as_in_the_file(main.source, self._subgraphs[entry]),
            scalars_as_vectors=True,
            usual_shapes=tuple(tuple(map(abs, top.tensors[i].shape)) for i in top.inputs),
            stated_shapes={
                main.source.tensors[i].key: declared_shape(top.tensors[i])
                for i in top.outputs
                if top.tensors[i].shape
            },
        )
        return replace(translation, graph=graph)


def _ignore(warning: str) -> None:
    """The builder that reads the same tensor reports it."""


def _variable(tensor: Tensor) -> Variable:
    initial = to_operand(tensor, False, _ignore)
    if not tensor.shape:
        initial = initial.holding(np.asarray(initial).reshape(1))
    return Variable(initial.shaped(declared_shape(tensor) or (1,)), initial)


def _as_in_the_file(source: SourceMap, subgraph: Subgraph) -> SourceMap:
    """Without the tensors that were added for variables."""
    count = len(subgraph.tensors)
    operators = [
        replace(translated, inputs=stated.inputs, outputs=stated.outputs)
        for translated, stated in zip(
            source.operators, map(_source_operator, subgraph.operators), strict=True
        )
    ]
    stand_ins = {key: index for key, index in source.stand_ins.items() if index < count}
    return SourceMap(
        source.tensors[:count], operators, subgraph.inputs, subgraph.outputs, stand_ins
    )


def _translate(data: memoryview, folder: Path | None) -> Translation:
    file = parsing.parse(data)
    with metered(Meter()):
        importer = _Importer(file)
        first = importer.entry(0)
        first = replace(first, graph=with_metadata(first.graph, file.metadata, data))
        entries = {0: first}

        def translated(signature: Signature) -> Translation:
            """Whatever is wrong with one signature leaves the others as they are."""
            number = signature.subgraph
            try:
                if number >= len(file.subgraphs):
                    raise Invalid(f"it names subgraph {number}, of {len(file.subgraphs)}")
                entry = entries[number] = entries.get(number) or importer.entry(number)
                return replace(entry, graph=as_signature(entry.graph, signature))
            except OpserveError as error:
                return Translation(Graph({}, (), (), (), refusals=(error.detail,)))

        signatures = {signature.name: translated(signature) for signature in file.signatures}
    graphs = {name: translation.graph for name, translation in signatures.items()}
    return replace(first, graph=replace(first.graph, signatures=graphs), signatures=signatures)


FORMAT = Format(
    name="tflite",
    suffix=".tflite",
    title="a .tflite model",
    platform="tensorflow_lite",
    dialect=Dialect(
        tensors_as_scalars=True, any_outputs=True, keeps_rank_0=True, rank_0_has_level=True
    ),
    recognizes=lambda data: bytes(data[4:8]) == b"TFL3",
    magic="with `TFL3` as its bytes 4 to 7",
    translate=_translate,
)
