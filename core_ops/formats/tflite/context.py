"""What the translation of a TFLite operator is given, and how it is registered."""

from collections.abc import Callable, Sequence

from core_ops.formats.builder import GraphBuilder
from core_ops.formats.context import OperatorContext
from core_ops.formats.tflite.records import Subgraph, Tensor
from core_ops.formats.tflite.tensors import declared_shape
from core_ops.model import UNKNOWN, Shape

Translate = Callable[["TfliteContext"], None]
BUILTINS: dict[str, Translate] = {}
CUSTOMS: dict[str, Translate] = {}


def translates(*names: str, custom: bool = False) -> Callable[[Translate], Translate]:
    def register(function: Translate) -> Translate:
        (CUSTOMS if custom else BUILTINS).update(dict.fromkeys(names, function))
        return function

    return register


class TfliteContext(OperatorContext):
    def __init__(
        self,
        builder: GraphBuilder,
        subgraph: Subgraph,
        position: int,
        subgraphs: Sequence[Subgraph],
    ) -> None:
        super().__init__(builder, position)
        self.subgraphs = subgraphs  # all of the file's
        self.tensors, self.record = subgraph.tensors, subgraph.operators[position]

    def stored(self, index: int) -> Tensor:
        """An input, as the file has it."""
        return self.tensors[self.tensor_index(index)]

    def shape(self, index: int) -> Shape:
        inferred = self.operand(self.input(index)).shape
        return declared_shape(self.stored(index)) if inferred is UNKNOWN else inferred
