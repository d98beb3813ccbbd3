"""Running, once, the nodes whose results cannot change."""

import weakref
from collections.abc import Callable

from core_ops.errors import OpserveError
from core_ops.model import Array, Operand
from core_ops.model.limits import Meter, check_bytes, metered
from core_ops.runtime.calls import Prepared
from core_ops.runtime.nodes import BoundNode

_WORTH_FORGETTING = 4096  # bytes


class Recomputed(Operand):
    """A constant that is made again when needed. Widened weights are needed only to be packed,
    and would otherwise take twice the memory of the file that they came from."""

    __slots__ = ("_compute", "_last")

    def __init__(self, like: Operand, compute: Callable[[], Array]) -> None:
        self._compute = compute
        super().__init__(like.type, like.shape, like.data, *like.quantization)

    @property
    def data(self) -> Array | None:
        data = self._last() if self._last else None
        if data is None:
            data = self.data = self._compute()
        return data

    @data.setter
    def data(self, data: Array | None) -> None:
        self._last = None if data is None else weakref.ref(data)


def fold(bound: BoundNode, meter: Meter) -> list[Operand] | None:
    """The node's outputs as constants, if they are. `meter` adds up what they take."""
    call = bound.call
    if not call or not call.foldable or not call.is_complete:
        return None
    if call.reads_elements and any(x and x.data is None for x in bound.inputs):
        return None

    def run() -> list[Operand]:
        with metered(Meter()):
            return Prepared(call).run([x.data if x else None for x in bound.inputs])

    try:
        planned = sum(result.nbytes for result in bound.results if result.is_shaped)
        check_bytes(meter.bytes + planned, "the graph's constants")
        results = run()
    except OpserveError:
        return None  # it is refused if and when it runs, which an untaken branch never does
    meter.bytes += sum(result.nbytes for result in results)
    if _widens(bound.inputs, results):
        return [Recomputed(results[0], lambda: run()[0].__array__())]
    return results


def _widens(inputs: list[Operand | None], results: list[Operand]) -> bool:
    if len(inputs) != 1 or len(results) != 1 or inputs[0] is None:
        return False
    narrow, wide = inputs[0], results[0]
    return narrow.size == wide.size and wide.nbytes > max(narrow.nbytes, _WORTH_FORGETTING)
