"""Sums, differences, products and quotients, with a fused activation."""

from functools import partial

import numpy as np

from core_ops.blocks.broadcasting import A_DOC, B_DOC, Binary, pair_step
from core_ops.blocks.float16 import via_float32
from core_ops.blocks.quantization import ACTIVATION_DOC, Activation
from core_ops.blocks.quantized_arithmetic import product_step, sum_step
from core_ops.blocks.rescaling import float32_product
from core_ops.kernels import binary
from core_ops.kernels.jit import Kernel
from core_ops.model import Arithmetic
from core_ops.model.types import F16, F32, I32, I64, QS8, QU8
from core_ops.schema import Choice, Example, Prepare, Row, Step, Tensor, nnapi_rule, require, sample

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class _Activated(Binary):
    a = Tensor("T", A_DOC, nnapi_rank=4)
    b = Tensor("T", B_DOC, nnapi_rank=4)
    activation = Choice(Activation, ACTIVATION_DOC)

    takes_empty = True
    example = Example(
        {"a": sample(F32, [[1, 2], [3, 4]]), "b": sample(F32, [0.5, -4]), "activation": 0}
    )

    @nnapi_rule
    def integers_have_no_activation(self) -> None:
        if self.a.type is I32:
            cause = f"is {self.activation:d}; with {I32} it must be 0 (NONE)"
            require(self.activation == Activation.NONE, "activation", cause)


def _clamping(kernel: Kernel, call: _Activated) -> Step:
    type = call.a.type
    low, high = call.activation.bounds
    if not type.is_float:
        low, high = int(max(low, type.range[0])), int(min(high, type.range[1]))
    elif call.arithmetic is not Arithmetic.XNNPACK:
        low, high = max(low, -_FLOAT32_MAX), min(high, _FLOAT32_MAX)
    return pair_step(kernel, call.a, call.b, (low, high))


def _unquantized(floats: Kernel, level: int) -> tuple[Row, ...]:
    prepare = partial(_clamping, floats)
    return (
        Row(T=F32, level=level, prepare=prepare),
        Row(T=F16, level=3, prepare=via_float32(prepare)),
    )


def _rows(kernel: Kernel, quantized: Prepare, float_level: int, uint8_level: int) -> list[Row]:
    return [
        *_unquantized(kernel, float_level),
        Row(T=QU8, level=uint8_level, prepare=quantized),
        Row(T=QS8, level=4, prepare=quantized),
        Row(T=I32, level=4, prepare=partial(_clamping, kernel)),
        Row(T=I64, level=None, prepare=partial(_clamping, kernel)),
    ]


class _Sum(_Activated):
    @nnapi_rule
    def output_scale_is_in_reach(self) -> None:
        if self.a.type.is_quantized:
            least = max(self.a.scale, self.b.scale) / 2**19
            cause = (
                f"has scale {self.output.scale:.9g}; it must be above {least:.9g},"
                " the larger of the inputs' scales divided by 2^19"
            )
            require(self.output.scale > least, "output", cause)


class Add(_Sum, name="ADD"):
    """Adds two tensors, element by element, with broadcasting."""

    types = _rows(binary.add, partial(sum_step, sign=1), float_level=1, uint8_level=1)


class Sub(_Sum, name="SUB"):
    """Subtracts `b` from `a`, element by element, with broadcasting."""

    types = _rows(binary.subtract, partial(sum_step, sign=-1), float_level=2, uint8_level=3)


class Mul(_Activated, name="MUL"):
    """Multiplies two tensors, element by element, with broadcasting."""

    types = _rows(binary.multiply, product_step, float_level=1, uint8_level=1)

    @nnapi_rule
    def output_scale_exceeds_the_product(self) -> None:
        if self.a.type.is_quantized:
            least = float32_product(self.a.scale, self.b.scale)
            cause = (
                f"has scale {self.output.scale:.9g}; it must be above {least:.9g},"
                " the product of the inputs' scales"
            )
            require(self.output.scale > least, "output", cause)
            cause = f"has scale {self.b.scale:.9g}; times that of `a` it must not underflow to 0"
            require(least > 0, "b", cause)


def _integer_quotient(call: _Activated) -> Step:
    floors = call.arithmetic is Arithmetic.NNAPI
    return _clamping(binary.floor_quotient if floors else binary.truncated_quotient, call)


class Div(_Activated, name="DIV"):
    """Divides `a` by `b`, element by element, with broadcasting."""

    types = (
        *_unquantized(binary.divide, level=2),
        Row(T=I32, level=4, prepare=_integer_quotient),
        Row(T=I64, level=None, prepare=_integer_quotient),
    )
