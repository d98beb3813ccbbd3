"""From a `.tflite` file's records to a graph."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from core_ops.errors import Invalid, Malformed
from core_ops.formats.builder import GraphBuilder
from core_ops.formats.format import Format, Translation
from core_ops.formats.tflite import options, parsing
from core_ops.formats.tflite.context import TfliteContext
from core_ops.formats.tflite.operators import translation_of
from core_ops.formats.tflite.records import Operator, Subgraph, Tensor
from core_ops.formats.tflite.tensors import declared_shape, to_operand
from core_ops.model import Operand
from core_ops.model.limits import Meter, metered
from core_ops.model.source import SourceMap, SourceOperator, SourceTensor
from core_ops.profiles import Dialect

_TINY_SCALE = 1e-20


class _Builder(GraphBuilder):
    def __init__(self, subgraph: Subgraph, name: str | None = None) -> None:
        tensors = list(map(_source_tensor, subgraph.tensors))
        operators = list(map(_source_operator, subgraph.operators))
        source = SourceMap(tensors, operators, subgraph.inputs, subgraph.outputs)
        super().__init__(FORMAT, source, name)
        self._subgraph, self._inputs = subgraph, set(subgraph.inputs)

    def read_tensor(self, index: int) -> Operand:
        tensor = self._subgraph.tensors[index]
        if tensor.unread:
            field = next(iter(tensor.unread))
            raise Invalid(f"tensors that set `{field}` are not supported")
        operand = to_operand(tensor, index in self._inputs, lambda what: self.warn(what, index))
        if operand.data is None and not self.is_written(index) and _is_empty(tensor):
            return operand.holding(np.zeros(tensor.shape, operand.type.dtype))
        return operand

    def translate_operator(self, position: int) -> None:
        context = TfliteContext(self, self._subgraph, position)
        translate = translation_of(context.record)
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


def _translate(data: memoryview, folder: Path | None) -> Translation:
    """The first subgraph, and all that it calls. A subgraph's name is its index."""
    first, *others = parsing.parse(data)
    uncalled = {str(number): subgraph for number, subgraph in enumerate(others, 1)}
    main = _Builder(first)
    called: dict[str, _Builder] = {}
    with metered(Meter()):
        main.translate()
        waiting = list(main.called)
        while waiting:
            if (name := waiting.pop()) in called:
                continue
            if name not in uncalled:
                cause = f"there are {len(others)} to call"
                raise Malformed(f"an operator calls subgraph {name}; {cause}")
            called[name] = _Builder(uncalled.pop(name), name)
            called[name].translate()
            waiting += called[name].called
    translation = main.finish(list(called.values()))
    graph = replace(
        translation.graph,
        scalars_as_vectors=True,
        usual_shapes=tuple(tuple(map(abs, first.tensors[i].shape)) for i in first.inputs),
        stated_shapes={
            main.source.tensors[i].key: declared_shape(first.tensors[i])
            for i in first.outputs
            if first.tensors[i].shape
        },
    )
    return replace(translation, graph=graph)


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
