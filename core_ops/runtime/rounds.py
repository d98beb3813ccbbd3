"""The rounds of a loop, without copying what one round hands to the next."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from core_ops.model import Array, Graph, Operand
from core_ops.model.limits import allocate
from core_ops.runtime.nodes import Operands


class Launcher(Protocol):
    def launch(self) -> None: ...


def _buffer(operand: Operand | None) -> Array:
    assert operand is not None
    return allocate(operand.shape, operand.type.dtype, "the loop's tensors")


class Rounds:
    """Two frames that take turns. Each writes its outputs where the other reads its inputs."""

    def __init__(
        self, graph: Graph, operands: Operands, frame: Callable[[Mapping[str, Array]], Launcher]
    ) -> None:
        """`frame` makes one with these arrays for some tensors. Outputs are distinct results."""
        read = {name for node in graph.nodes for name in node.inputs}
        names = [name for name in graph.inputs if name in read] + list(graph.outputs)
        even = {name: _buffer(operands[name]) for name in names}
        odd = dict(even)
        for x, y in zip(graph.inputs, graph.outputs, strict=False):
            if x in read and (even[x].shape, even[x].dtype) == (even[y].shape, even[y].dtype):
                odd[x], odd[y] = even[y], even[x]
            else:
                odd[y] = _buffer(operands[y])
        self._turns = [
            (
                [(index, own[name]) for index, name in enumerate(graph.inputs) if name in read],
                frame(own).launch,
                [own[name] for name in graph.outputs],
            )
            for own in (even, odd)
        ]

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        self._turns.reverse()
        targets, launch, outputs = self._turns[0]
        for index, target in targets:
            if inputs[index] is not target:
                target[...] = inputs[index]
        launch()
        return outputs
