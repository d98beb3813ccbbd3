"""Formulas over operands, written with Python's operators, for every type that ONNX has."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from core_ops import ops
from core_ops.formats.builder import NodeInput
from core_ops.formats.context import ints
from core_ops.formats.onnx.context import OnnxContext, Translate, Value, translates
from core_ops.model import OperandType
from core_ops.model.types import BOOL8, F32, I32, I64

UINT64 = OperandType.TENSOR_UINT64
_ACTIVATED = "ADD", "SUB", "MUL", "DIV"
_ROUNDED = {*_ACTIVATED, "REDUCE_SUM", "REDUCE_PROD", "MEAN"}  # a pass joins these in float32
# The core computes nothing on uint64. These give the right bits from int64's...
_MODULAR = {"ADD", "SUB", "MUL", "POW", "BITWISE_AND", "BITWISE_XOR", "LEFT_SHIFT", "CUMSUM"}
_MODULAR |= {"REDUCE_SUM", "REDUCE_PROD", "EQUAL", "NOT_EQUAL", "SELECT"}
# ...and these do with the top bit flipped, which keeps the order.
_ORDERED = {"MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN", "ARGMAX", "ARGMIN", "TOPK_V2"}
_ORDERED |= {"LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"}


@cache
def _carrier(name: str, type: OperandType) -> OperandType:
    """The type itself if the operation has it, or else a wider one that it has."""
    if type is UINT64:
        return I64 if name in _MODULAR | _ORDERED else type
    if type.is_float and name in _ROUNDED:
        return F32
    taken = {each for row in ops.find(name).types for each in row.types["T"]}
    wider = [F32] if type.is_float else [x for x in (I32, I64) if np.can_cast(type.dtype, x.dtype)]
    return next((each for each in (type, *wider) if each in taken), type)


def _binary(name: str, *, swapped: bool = False) -> Callable[["Term", "Term | float"], "Term"]:
    def method(self: "Term", other: "Term | float") -> "Term":
        return self.like(other).apply(name, self) if swapped else self.apply(name, self.like(other))

    return method


class Term:
    """An operand. Each operator on it adds a node, and a number beside it takes its type."""

    def __init__(self, op: OnnxContext, x: int | Value) -> None:
        """`x` may be the index of an input."""
        self.op, self.value = op, op.input(x) if isinstance(x, int) else x
        self.type = op.type(self.value)

    def like(self, other: "Term | float") -> "Term":
        return other if isinstance(other, Term) else Term(self.op, self.op.tensor(other, self.type))

    def cast(self, type: OperandType) -> "Term":
        return Term(self.op, self.op.cast(self.value, type))

    def widened(self) -> "Term":
        """A 16-bit float as float32, so that a formula is rounded once."""
        return self.cast(F32) if self.type.is_float else self

    def carried(self, name: str) -> "Term":
        """In a type that the operation takes."""
        carried = self.cast(_carrier(name, self.type))
        return carried ^ I64.range[0] if self.type is UINT64 and name in _ORDERED else carried

    def restored(self, name: str, result: Value) -> "Term":
        """The inverse of `carried`, for the operation's result."""
        term = Term(self.op, result)
        is_flipped = self.type is UINT64 and name in _ORDERED
        return (term ^ I64.range[0] if is_flipped else term).cast(self.type)

    def apply(self, name: str, *others: "Term | NodeInput") -> "Term":
        """An operation whose result is boolean, or has this type, as any other terms do."""
        inputs = [x.carried(name).value if isinstance(x, Term) else x for x in (self, *others)]
        result = self.op.compute(name, *inputs, *[0] * (name in _ACTIVATED))
        is_test = ops.find(name).output_parameters[0].type is BOOL8
        return Term(self.op, result) if is_test else self.restored(name, result)

    def move(self, name: str, *parameters: NodeInput) -> "Term":
        """An operation that takes every type."""
        return Term(self.op, self.op.compute(name, self.value, *parameters))

    def reduce(self, name: str, axes: Sequence[int], keeps: bool = True) -> "Term":
        return self.apply(name, ints(axes), int(keeps))

    def where(self, condition: "Term", other: "Term | float") -> "Term":
        """This where the condition holds, and `other` elsewhere."""
        choices = (x.carried("SELECT").value for x in (self, self.like(other)))
        return self.restored("SELECT", self.op.compute("SELECT", condition.value, *choices))

    __add__, __radd__ = _binary("ADD"), _binary("ADD", swapped=True)
    __sub__, __rsub__ = _binary("SUB"), _binary("SUB", swapped=True)
    __mul__, __rmul__ = _binary("MUL"), _binary("MUL", swapped=True)
    __truediv__, __rtruediv__ = _binary("DIV"), _binary("DIV", swapped=True)
    __mod__ = _binary("FLOOR_MOD")
    __lt__, __le__ = _binary("LESS"), _binary("LESS_EQUAL")
    __gt__, __ge__ = _binary("GREATER"), _binary("GREATER_EQUAL")
    __and__, __xor__, __pow__ = _binary("BITWISE_AND"), _binary("BITWISE_XOR"), _binary("POW")
    __lshift__, __rshift__ = _binary("LEFT_SHIFT"), _binary("RIGHT_SHIFT")
    equals, maximum, minimum = _binary("EQUAL"), _binary("MAXIMUM"), _binary("MINIMUM")

    def __neg__(self) -> "Term":
        return self.apply("NEG")

    def __invert__(self) -> "Term":
        return self ^ -1

    def __abs__(self) -> "Term":
        if self.type.is_float:
            return self.apply("ABS")
        return self.maximum(-self) if self.type.range[0] else self


def formula(*names: str) -> Callable[[Callable[..., Term]], Translate]:
    """Registers `function(op, *inputs)`, where each input is a term, or None if it is omitted."""

    def register(function: Callable[..., Term]) -> Translate:
        def translate(op: OnnxContext) -> Value:
            return function(op, *(key and Term(op, key) for key in op.given)).value

        return translates(*names)(translate)

    return register


def float_formula(*names: str) -> Callable[[Callable[..., Term]], Translate]:
    """As `formula`, but computed in float32, and rounded once to the first input's type."""

    def register(function: Callable[..., Term]) -> Translate:
        def widened(op: OnnxContext, *inputs: Term | None) -> Term:
            return function(op, *(x and x.cast(F32) for x in inputs)).cast(op.type(0))

        return formula(*names)(widened)

    return register
