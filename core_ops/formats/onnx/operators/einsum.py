"""Einsum, as transposes, sums and matrix products. The operands are taken from left to right."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from core_ops.errors import Invalid, quote
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext
from core_ops.formats.onnx.operators.movement import arange
from core_ops.formats.onnx.operators.terms import Term, formula

_SUBSCRIPTS = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Labelled(NamedTuple):
    """An axis that an ellipsis stands for is labelled by its distance from the last such axis."""

    term: Term
    labels: list[str]

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.labels, self.term.op.sizes(self.term.value), strict=True))

    def arranged(self, labels: Sequence[str]) -> Term:
        op, order = self.term.op, [self.labels.index(label) for label in labels]
        return Term(op, op.transpose(self.term.value, order))

    def summed(self, kept: Collection[str]) -> "_Labelled":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        total = self.term.reduce("REDUCE_SUM", axes, keeps=False) if axes else self.term
        return _Labelled(total, [label for label in self.labels if label in kept])


def _labels(subscripts: str, spare: int) -> list[str]:
    """`spare` is the number of axes for an ellipsis."""
    if not (parts := _SUBSCRIPTS.fullmatch(subscripts)):
        raise Invalid(
            f"its equation has {quote(subscripts)}: not letters with one ellipsis at most"
        )
    return [*parts[1], *(map(str, range(spare, 0, -1)) if parts[2] else ()), *parts[3]]


def _operand(x: Term, subscripts: str) -> _Labelled:
    """With the diagonal taken wherever a letter repeats."""
    op, rank = x.op, x.op.rank(x.value)
    labels = _labels(subscripts, rank - len(subscripts.replace("...", "")))
    if len(labels) != rank:
        raise Invalid(f"its equation has {quote(subscripts)} for an input of rank {rank}")
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        others = [axis for axis in range(len(labels)) if axis not in pair]
        first, second = (op.sizes(x.value)[axis] for axis in pair)
        if first != second:
            raise Invalid(f"its equation's {quote(repeated[0])} has the sizes {first} and {second}")
        diagonal = arange(op, first, 1).move("TILE", ints([1, 2]))
        x = Term(op, op.compute("GATHER_ND", op.transpose(x.value, pair + others), diagonal.value))
        labels = [repeated[0], *(labels[axis] for axis in others)]
    return _Labelled(x, labels)


def _product(a: _Labelled, b: _Labelled, needed: Collection[str]) -> _Labelled:
    """Sums over the labels that are not needed."""
    # Where one operand broadcasts along an axis, each can be summed along it alone.
    long_a, long_b = ({label for label, size in x.sizes.items() if size != 1} for x in (a, b))
    a, b = a.summed({*needed, *long_b}), b.summed({*needed, *long_a})
    a, b = a.summed({*needed, *b.labels}), b.summed({*needed, *a.labels})
    op = a.term.op
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows, columns = ([label for label in x.labels if label not in batch + inner] for x in (a, b))

    def matrices(x: _Labelled, *groups: list[str]) -> str:
        shape = [x.sizes[label] for label in batch]
        shape += [math.prod(x.sizes[label] for label in group) for group in groups]
        return op.reshape(x.arranged([*batch, *groups[0], *groups[1]]).value, shape)

    result = op.onnx("MatMul", matrices(a, rows, inner), matrices(b, inner, columns))
    sizes = [*op.sizes(result)[:-2], *(a.sizes[x] for x in rows), *(b.sizes[x] for x in columns)]
    return _Labelled(Term(op, op.reshape(result, sizes)), batch + rows + columns)


@formula("Einsum")
def einsum(op: OnnxContext, *terms: Term) -> Term:
    left, arrow, right = op.option("equation").replace(" ", "").partition("->")
    if len(lists := left.split(",")) != len(terms):
        raise Invalid(f"its equation has {len(lists)} operands, but it has {len(terms)} inputs")
    operands = [_operand(x.widened(), own) for x, own in zip(terms, lists, strict=True)]
    uses = Counter(label for x in operands for label in x.labels)
    if not arrow:
        right = "..." + "".join(sorted(x for x in uses if x.isalpha() and left.count(x) == 1))
    wanted = _labels(right, sum(label.isdigit() for label in uses))
    if len(set(wanted)) < len(wanted) or not set(wanted) <= uses.keys():
        raise Invalid(f"its equation's result {quote(right)} has a letter twice, or a new one")
    result = operands[0]
    uses.subtract(result.labels)
    for operand in operands[1:]:
        uses.subtract(operand.labels)
        result = _product(result, operand, {*wanted, *+uses})
    return result.summed(wanted).arranged(wanted).cast(terms[0].type)
