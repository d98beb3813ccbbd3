"""Running, once, the nodes whose results cannot change."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence

from core_ops.errors import OpserveError
from core_ops.model import Array, Operand
from core_ops.model.limits import check_bytes
from core_ops.runtime.calls import Prepared
from core_ops.runtime.nodes import BoundGraph, BoundNode
from core_ops.schema import Elementwise, Operation

_WORTH_FORGETTING = 4096  # bytes
_ALWAYS_FOLDED = 1024  # bytes, as of sizes
_MOST_TERMS = 2**30


class Recomputed(Operand):
    """A constant that is made again when needed. Widened weights are needed only to be packed,
    and would otherwise take twice the memory of the file that they came from."""

    __slots__ = ("_compute", "_last", "quantized")

    def __init__(
        self, like: Operand, compute: Callable[[], Array], quantized: Operand | None = None
    ) -> None:
        """`quantized` is the constant that stands for the same numbers, if there is one."""
        self._compute, self.quantized = compute, quantized
        super().__init__(like.type, like.shape, like.data, quantization=like.quantization)

    @property
    def data(self) -> Array | None:
        data = self._last() if self._last else None
        if data is None:
            data = self.data = self._compute()
        return data

    @data.setter
    def data(self, data: Array | None) -> None:
        self._last = None if data is None else weakref.ref(data)


def fold(nodes: Iterable[BoundNode], graph: BoundGraph) -> Iterator[BoundNode]:
    for bound in nodes:
        results = _shared_results(bound, graph)
        if results is None:
            yield bound
            continue
        graph.operands.update(zip(bound.node.outputs, results, strict=True))
        graph.constants.update(bound.node.outputs)
        graph.folded.append(bound)


def _shared_results(bound: BoundNode, graph: BoundGraph) -> list[Operand] | None:
    """Signatures that convert the same weights get one operand, which is then packed once."""
    if not bound.call or not len(bound.inputs) == len(bound.constants) == len(bound.outputs) == 1:
        return _constant_results(bound, graph)
    key = bound.operation.name, graph.profile, bound.inputs[0], bound.results[0].signature
    if known := graph.weights.converted.get(key):
        return [known]
    if results := _constant_results(bound, graph):
        graph.weights.converted[key] = results[0]
    return results


def is_slow(call: Operation, inputs: Sequence[Operand | None]) -> bool:
    """Whether folding might hold up a model's loading: each result may read a whole input."""
    if isinstance(call.error, Elementwise):
        return False
    results = sum(y.size for y in call.results if y.is_shaped)
    return results * max((x.size for x in inputs if x), default=0) > _MOST_TERMS


def _constant_results(bound: BoundNode, graph: BoundGraph) -> list[Operand] | None:
    call, inputs = bound.call, bound.inputs
    if not call or not call.foldable or not call.is_complete:
        return None
    if call.reads_elements and len(bound.constants) < len(inputs):
        return None
    if is_slow(call, inputs):
        return None
    if call.is_copy() and type(inputs[0]) is Operand and inputs[0].data is not None:
        return [call.results[0].holding(inputs[0].data.reshape(call.results[0].shape))]

    def run() -> list[Operand]:
        return Prepared(call, inputs).run([x.data if x else None for x in inputs])

    if call.dequantizes() and _widens(inputs, call.results):
        return [Recomputed(call.results[0], lambda: run()[0].__array__(), inputs[0])]
    try:
        planned = sum(result.nbytes for result in bound.results if result.is_shaped)
        check_bytes(graph.folded_bytes + planned, "the graph's constants")
        if planned > _ALWAYS_FOLDED and graph.folded_bytes + planned > graph.room_to_fold:
            return None
        results = run()
    except OpserveError:
        return None  # it is refused if and when it runs, which an untaken branch never does
    graph.folded_bytes += sum(result.nbytes for result in results)
    if _widens(inputs, results):
        return [Recomputed(results[0], lambda: run()[0].__array__())]
    return list(map(graph.weights.shared, results))


def _widens(inputs: list[Operand | None], results: list[Operand]) -> bool:
    if len(inputs) != 1 or len(results) != 1 or inputs[0] is None:
        return False
    narrow, wide = inputs[0], results[0]
    return narrow.size == wide.size and wide.nbytes > max(narrow.nbytes, _WORTH_FORGETTING)
