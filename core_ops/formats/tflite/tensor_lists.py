"""Finding where a loop sets one item of a tensor list.

TensorFlow's converter writes `items[i] = item` as the CONCATENATION of `items[:i]`, the item and
`items[i + 1:]`. The two slices change shape on every round, which would keep the loop in Python.
"""

from collections import Counter
from typing import NamedTuple

from core_ops.formats.context import ints
from core_ops.formats.tflite.context import TfliteContext
from core_ops.formats.tflite.records import Operator, Subgraph

_DEEPEST = 4  # operators between an index and a slice
_MOST_ELEMENTS = 8

# An int32 element: the tensor of one element that it comes from, if any, plus a constant.
_Sum = tuple[int | None, int]


class ItemWrite(NamedTuple):
    items: int  # tensors
    place: int
    parts: list[int]  # the positions of the operators that serve only the CONCATENATION

    def translate(self, context: TfliteContext) -> None:
        context.no_effect("axis")
        context.rewrite("with its slices, it becomes a SCATTER_ND of one item")
        items, place = context.builder.key(self.items), context.builder.key(self.place)
        indices = context.compute("RESHAPE", place, ints([1, 1]), like=place)
        context.emit("SCATTER_ND", items, indices, context.input(1))


def item_writes(subgraph: Subgraph) -> dict[int, ItemWrite]:
    """By the position of the CONCATENATION."""
    finder = _Finder(subgraph)
    found = {position: finder.write(x) for position, x in enumerate(subgraph.operators)}
    return {position: write for position, write in found.items() if write}


def _is_plain(operator: Operator, name: str, count: int) -> bool:
    """Whether it is that operator, on axis 0 and without an activation."""
    options = operator.options
    return (
        (operator.name, operator.is_custom) == (name, False)
        and (len(operator.inputs), len(operator.outputs)) == (count, 1)
        and min(operator.inputs, default=-1) >= 0
        and not (options.get("axis") or options.get("fused_activation_function"))
    )


class _Finder:
    def __init__(self, subgraph: Subgraph) -> None:
        self._tensors, self._operators = subgraph.tensors, subgraph.operators
        self._writers = {y: at for at, x in enumerate(self._operators) for y in x.outputs}
        self._readers = Counter(x for operator in self._operators for x in operator.inputs)
        self._readers.update(subgraph.outputs)

    def write(self, join: Operator) -> ItemWrite | None:
        if not _is_plain(join, "CONCATENATION", 3):
            return None
        before, item, after = join.inputs
        head, tail = self._only_slice(before), self._only_slice(after)
        if not head or not tail or (items := head.inputs[0]) != tail.inputs[0]:
            return None
        alike = [self._tensors[x] for x in (items, item, *join.inputs, *join.outputs)]
        if len({(x.scales, x.zero_points) for x in alike}) > 1 or alike[1].signature[:1] != (1,):
            return None
        rest = len(alike[1].shape) - 1
        lists = [self._elements(x) for x in (*head.inputs[1:], *tail.inputs[1:])]
        place = lists[1][0][0] if lists[1] else None
        zero, whole = (None, 0), (None, -1)
        wanted = [
            [zero] + [zero] * rest,
            [(place, 0)] + [whole] * rest,
            [(place, 1)] + [zero] * rest,
            [whole] + [whole] * rest,
        ]
        if place is None or lists != wanted:
            return None
        return ItemWrite(items, place, self._parts(before, place) + self._parts(after, place))

    def _writer(self, tensor: int) -> Operator | None:
        return self._operators[self._writers[tensor]] if tensor in self._writers else None

    def _only_slice(self, tensor: int) -> Operator | None:
        writer = self._writer(tensor)
        return (
            writer
            if writer and _is_plain(writer, "SLICE", 3) and self._readers[tensor] == 1
            else None
        )

    def _parts(self, sliced: int, place: int) -> list[int]:
        """A slice, and the joins that make only its two lists."""
        position = self._writers[sliced]
        lists = [x for x in self._operators[position].inputs[1:] if x in self._writers]
        return [
            position,
            *(self._writers[x] for x in lists if self._readers[x] == 1 and x != place),
        ]

    def _elements(self, index: int, depth: int = _DEEPEST) -> list[_Sum] | None:
        tensor, writer = self._tensors[index], self._writer(index)
        if tensor.type != "INT32" or tensor.sparsity or tensor.is_variable:
            return None
        if tensor.buffer is not None:
            if tensor.buffer.size % 4 or tensor.buffer.size > 4 * _MOST_ELEMENTS:
                return None
            return [(None, value) for value in tensor.buffer.view("<i4").tolist()]
        found = self._computed(writer, depth - 1) if writer and depth else None
        return found or ([(index, 0)] if tensor.signature in ((), (1,)) else None)

    def _computed(self, operator: Operator, depth: int) -> list[_Sum] | None:
        if _is_plain(operator, "RESHAPE", 2) or _is_plain(operator, "EXPAND_DIMS", 2):
            return self._elements(operator.inputs[0], depth)
        count = min(len(operator.inputs), _MOST_ELEMENTS)
        if _is_plain(operator, "CONCATENATION", count) or _is_plain(operator, "PACK", count):
            parts = [self._elements(x, depth) or [] for x in operator.inputs]
            return [x for part in parts for x in part] if all(parts) else None
        if _is_plain(operator, "ADD", 2):
            match [self._elements(x, depth) for x in operator.inputs]:
                case [[(source, first)], [(None, second)]] | [[(None, first)], [(source, second)]]:
                    return [(source, first + second)]
        return None
