"""Sums, differences, products and quotients, with a fused activation."""

from collections.abc import Callable
from functools import partial

from core_ops.blocks.broadcasting import A_DOC, B_DOC, Binary, integer_step, pair_step
from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.quantization.conversion import ACTIVATION_DOC, Activation
from core_ops.blocks.quantization.rescaling import float32_product
from core_ops.blocks.steps import bits
from core_ops.blocks.widening import NARROW_INTEGERS
from core_ops.kernels.elementwise import binary, words
from core_ops.kernels.elementwise.integer_pairs import Function
from core_ops.kernels.jit import Kernel
from core_ops.model.types import C64, F32, I32, I64, QS8, QU8, SYMM16
from core_ops.ops.elementwise.quantized_arithmetic import product_step, quotient_step, sum_step
from core_ops.ops.elementwise.word_arithmetic import (
    word_product_step,
    word_quotient_step,
    word_sum_step,
)
from core_ops.profiles import Profile, rules
from core_ops.schema import (
    Choice,
    Clamping,
    Elementwise,
    Example,
    Prepare,
    Proportional,
    Row,
    Step,
    SumOfProducts,
    Tensor,
    nnapi_rule,
    require,
    rule,
    sample,
)

_COMMON = """The inputs broadcast. float16 is computed in float32 and rounded once. The rule for
    `clamp` says whether a float32 result can be infinite. NaN passes. Integers wrap, and NNAPI
    gives them no activation."""

_SUM = """Quantized inputs lose their zero points, gain 20 bits (15 if they have 16), and are
    rescaled to twice the larger of their scales. The result is rescaled to the output's scale. Each
    rescaling is in fixed point, with two roundings. NNAPI needs the output's scale to be above 2⁻¹⁹
    of the larger one."""

_WEIGHTED_SUM = """`WEIGHTED` weights each input by its scale over the output's. The delegate
    declines a weight below 2⁻¹⁰ or from 2⁸ on, and 16-bit tensors."""

_QUOTIENTS = {
    rules.Quotient.FLOORED: Function.FLOORED_QUOTIENT,
    rules.Quotient.TRUNCATED: Function.TRUNCATED_QUOTIENT,
}


class _Activated(Binary):
    a = Tensor("T", A_DOC, nnapi_rank=4)
    b = Tensor("T", B_DOC, nnapi_rank=4)
    activation = Choice(Activation, ACTIVATION_DOC)

    nnapi_empty = True
    example = Example(
        {"a": sample(F32, [[1, 2], [3, 4]]), "b": sample(F32, [0.5, -4]), "activation": 0}
    )

    @nnapi_rule
    def integers_have_no_activation(self) -> None:
        if self.a.type is I32:
            self.require_no_activation()

    def require_no_activation(self) -> None:
        cause = f"is {self.activation:d}; with {self.a.type} it must be 0 (NONE)"
        require(self.activation == Activation.NONE, "activation", cause)


def _floats(kernel: Kernel, level: int) -> tuple[Row, Row]:
    def prepare(call: _Activated) -> Step:
        return pair_step(kernel, call.a, call.b, call.activation.float_bounds(call.profile.clamp))

    return float_rows(prepare, level)


def _integers(choose: Callable[[Profile], Function]) -> list[Row]:
    def prepare(call: _Activated) -> Step:
        return integer_step(choose(call.profile), call, call.activation)

    return [
        Row(T=I32, level=4, prepare=prepare),
        Row(T=(I64, *NARROW_INTEGERS), level=None, prepare=prepare),
    ]


def _quantized(prepare: Prepare, level: int) -> list[Row]:
    return [Row(T=QU8, level=level, prepare=prepare), Row(T=QS8, level=4, prepare=prepare)]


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
    __doc__ = f"""Adds two tensors, element by element.

    {_COMMON}

    {_SUM}

    That is `FIXED_POINT`. With `VECTORIZED`, the inputs' last shifts truncate in whole blocks of 8
    elements. For int8, unless the last axis is stretched, blocks are of 16 and those shifts come
    before the multiplication; so too for 16-bit inputs of one shape. Other elements, and intricate
    broadcasts, are as above.

    {_WEIGHTED_SUM}

    On Arm, Android runs LiteRT's optimized kernel for inputs of one shape, so an element within
    2⁻¹⁸ of a tie can depend on its position there. With `FIXED_POINT` it never does. That kernel
    also wraps results beyond 2¹⁵ steps, which saturate here.
    """

    types = (
        *_floats(binary.add, level=1),
        *_quantized(partial(sum_step, sign=1), level=1),
        *_integers(lambda _: Function.ADD),
        Row(T=SYMM16, level=None, prepare=partial(word_sum_step, function=words.Function.ADD)),
    )
    profile_fields = ("add", "clamp")
    error = SumOfProducts(cancels=True)

    def clamping(self) -> Clamping | None:
        if self.a.type is not F32 or self.a.shape != self.b.shape:
            return None
        return Clamping(*self.activation.float_bounds(self.profile.clamp), adds=True)


class Sub(_Sum, name="SUB"):
    __doc__ = f"""Subtracts `b` from `a`, element by element.

    {_COMMON}

    {_SUM}

    That is both `FIXED_POINT` and, for a difference, `VECTORIZED`.

    {_WEIGHTED_SUM}
    """

    types = (
        *_floats(binary.subtract, level=2),
        *_quantized(partial(sum_step, sign=-1), level=3),
        *_integers(lambda _: Function.SUBTRACT),
        Row(T=SYMM16, level=None, prepare=partial(word_sum_step, function=words.Function.SUBTRACT)),
    )
    profile_fields = ("add", "clamp")
    error = Elementwise(cancels=True)


def _complex_product(call: "Mul") -> Step:
    step = pair_step(binary.multiply_complex, call.a, call.b)
    return lambda *arrays: step(*map(bits, arrays))


class Mul(_Activated, name="MUL"):
    __doc__ = f"""Multiplies two tensors, element by element.

    {_COMMON}

    Quantized inputs lose their zero points and are multiplied. The product is rescaled by
    `a.scale × b.scale / output.scale` in fixed point, with two roundings. NNAPI needs that factor
    to be below 1. A factor of 2¹⁵ or more can overflow 32 bits, and then wraps as in LiteRT.

    The product of the two scales has the precision of `scales`. The kernel that `VECTORIZED`
    follows wraps results beyond 2¹⁵ steps, which saturate here. With `FLOAT32`, the delegate
    declines a factor below 2⁻¹⁶ or from 2⁸ on, and 16-bit tensors.

    A complex product is (ac − bd) + (ad + bc)i, with each step in float32.
    """

    types = (
        *_floats(binary.multiply, level=1),
        *_quantized(product_step, level=1),
        *_integers(lambda _: Function.MULTIPLY),
        Row(T=SYMM16, level=None, prepare=word_product_step),
        Row(T=C64, level=None, prepare=_complex_product),
    )
    profile_fields = ("multiply", "scales", "clamp")
    error = Proportional()

    @rule
    def complex_numbers_have_no_activation(self) -> None:
        if self.a.type is C64:
            self.require_no_activation()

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


class Div(_Activated, name="DIV"):
    __doc__ = f"""Divides `a` by `b`, element by element.

    {_COMMON}

    The rule for `quotient` rounds an integer quotient. Dividing an integer by 0 is undefined in
    NNAPI and gives 0.

    NNAPI's CPU code has no quantized DIV. Every profile follows LiteRT's reference kernel, which
    multiplies by a fixed-point reciprocal. Dividing by 0, which LiteRT refuses, gives 0.
    """

    types = (
        *_floats(binary.divide, level=2),
        *_integers(lambda profile: _QUOTIENTS[profile.quotient]),
        Row(T=(QU8, QS8), level=None, prepare=quotient_step),
        Row(T=SYMM16, level=None, prepare=word_quotient_step),
    )
    profile_fields = ("quotient", "clamp")
    error = Elementwise()
