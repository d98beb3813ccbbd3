"""From a file's bytes to a graph, or to the whole list of what stands in the way."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from core_ops.errors import Invalid, Malformed, OpserveError, quote
from core_ops.formats.tflite import flatbuffer
from core_ops.formats.tflite.builder import GraphBuilder
from core_ops.formats.tflite.context import OperatorContext
from core_ops.formats.tflite.operators import translation_of
from core_ops.formats.tflite.records import Subgraph
from core_ops.formats.tflite.tensors import declared_shape, describe
from core_ops.model import Graph
from core_ops.model.limits import Meter, metered
from core_ops.model.types import SUBGRAPH

_LISTED = 12  # places given for each cause
_TINY_SCALE = 1e-20


def read(data: memoryview, folder: Path | None) -> Graph:
    importer = Importer(data)
    if importer.refusals:
        raise importer.refusal()
    return importer.graph()


def _numbered(noun: str, numbers: Sequence[int]) -> str:
    numbers = list(dict.fromkeys(numbers))
    more = f" and {len(numbers) - _LISTED} more" if len(numbers) > _LISTED else ""
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_LISTED]))}{more}"


class Importer:
    """Translates the main subgraph and all that it calls, going on past what is unsupported."""

    def __init__(self, data: memoryview) -> None:
        self._subgraphs = flatbuffer.parse(data)
        self._builders: dict[int, GraphBuilder] = {}
        self._oddities: dict[tuple[int, str], list[int]] = defaultdict(list)
        self._unsupported: dict[tuple[int, str, str], list[int]] = defaultdict(list)
        waiting = [0]
        with metered(Meter()):
            while waiting:
                if (number := waiting.pop()) not in self._builders:
                    waiting += self._translate(number)
        self.main = self._builders[0]

    @property
    def warnings(self) -> list[str]:
        return [
            f"{_within(number)}{_numbered('tensor', indices)}: {oddity}"
            for (number, oddity), indices in self._oddities.items()
        ]

    @property
    def refusals(self) -> list[str]:
        return [
            f"{name} ({_within(number)}{_numbered('operator', positions)}): {cause}"
            if positions
            else f"{_within(number)}{name}: {cause}"
            for (number, name, cause), positions in self._unsupported.items()
        ]

    def refusal(self) -> Invalid:
        lines = "".join(f"\n- {refusal}" for refusal in self.refusals)
        return Invalid(f"the model has parts that opserve cannot run:{lines}")

    def graph(self) -> Graph:
        called = {
            str(number): builder.finish() for number, builder in self._builders.items() if number
        }
        main = self.main.subgraph
        inputs, outputs = ([main.tensors[i] for i in side] for side in (main.inputs, main.outputs))
        return replace(
            self.main.finish(),
            subgraphs=called,
            source=main,
            warnings=tuple(self.warnings),
            usual_shapes=tuple(tuple(map(abs, x.shape)) or (1,) for x in inputs),
            stated_shapes={y.key: declared_shape(y) for y in outputs if y.shape},
        )

    def _translate(self, number: int) -> list[int]:
        """The subgraphs that this one calls."""
        subgraph = self._subgraphs[number]
        builder = GraphBuilder(
            subgraph, lambda what, index: self._oddities[number, what].append(index)
        )
        self._builders[number] = builder
        for index in (*subgraph.inputs, *subgraph.outputs):
            try:
                builder.key(index)
            except Invalid as error:
                self._unsupported[
                    number, describe(index, subgraph.tensors[index]), error.detail
                ] = []
        for position, operator in enumerate(subgraph.operators):
            try:
                translation_of(operator)(OperatorContext(builder, position))
            except Invalid as error:
                operator.refusal = error.detail
                name = f"the custom {quote(operator.name)}" if operator.is_custom else operator.name
                self._unsupported[number, name, error.detail].append(position)
            except OpserveError as error:
                error.locate(f"{_within(number)}operator {position}")
                raise
        self._note_tiny_scales(number, subgraph)
        names = [x.data for x in builder.declared.values() if x.type is SUBGRAPH]
        called = [int(name.item()) for name in names if name is not None]
        for callee in called:
            if not 0 < callee < len(self._subgraphs):
                count = len(self._subgraphs) - 1
                raise Malformed(f"an operator calls subgraph {callee}; there are {count} to call")
        return called

    def _note_tiny_scales(self, number: int, subgraph: Subgraph) -> None:
        oddity = f"the scale is under {_TINY_SCALE:g}, where runtimes overflow and disagree"
        for index, tensor in enumerate(subgraph.tensors):
            if tensor.buffer is None and any(0 < scale < _TINY_SCALE for scale in tensor.scales):
                self._oddities[number, oddity].append(index)


def _within(number: int) -> str:
    return f"subgraph {number}, " if number else ""
