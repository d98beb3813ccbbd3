"""Operators, conversions and reductions on vectors."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import extending, types
from numba.core.typing import templates

from core_ops.kernels.vector.targets import TARGET
from core_ops.kernels.vector.type import (
    Typing,
    VectorType,
    as_vectors,
    call_llvm,
    common_vector,
    intrinsic,
    shuffle,
    suffix,
)

Function = TypeVar("Function")


Emitter = Callable[..., Any]  # (builder, vector type, *values) -> value


def _instruction(float_name: str, signed_name: str, unsigned_name: str = "") -> Emitter:
    def emit(builder: Any, vector: VectorType, *values: Any) -> Any:
        integer_name = signed_name if vector.is_signed else unsigned_name or signed_name
        return getattr(builder, float_name if vector.is_float else integer_name)(*values)

    return emit


def _comparison(sign: str) -> Emitter:
    compare = _instruction(
        "fcmp_unordered" if sign == "!=" else "fcmp_ordered", "icmp_signed", "icmp_unsigned"
    )
    return lambda builder, vector, left, right: compare(builder, vector, sign, left, right)


def _register(functions: list[Any], emit: Emitter, *, gives_mask: bool = False) -> None:
    """Typed and lowered directly: an overload would compile a function for each use."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, keywords: Any) -> Any:
            vector = common_vector(*args)
            if vector is None:
                return None
            result = VectorType(types.boolean, vector.lanes) if gives_mask else vector
            return result(*map(types.unliteral, args))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = next(type for type in signature.args if isinstance(type, VectorType))
        return emit(builder, vector, *as_vectors(context, builder, args, signature.args, vector))

    scalars = types.Number, types.Boolean
    pairs = [(VectorType, other) for other in (VectorType, *scalars)]
    pairs += [(scalar, VectorType) for scalar in scalars]
    for function in functions:
        templates.infer_global(function)(Template)
        is_unary = function in (operator.neg, operator.invert)
        for operands in [(VectorType,)] if is_unary else pairs:
            extending.lower_builtin(function, *operands)(lower)


_register([operator.add, operator.iadd], _instruction("fadd", "add"))
_register([operator.sub, operator.isub], _instruction("fsub", "sub"))
_register([operator.mul, operator.imul], _instruction("fmul", "mul"))
_register([operator.truediv, operator.itruediv], _instruction("fdiv", ""))
_register([operator.and_, operator.iand], _instruction("", "and_"))
_register([operator.or_, operator.ior], _instruction("", "or_"))
_register([operator.xor, operator.ixor], _instruction("", "xor"))
_register([operator.lshift, operator.ilshift], _instruction("", "shl"))
_register([operator.rshift, operator.irshift], _instruction("", "ashr", "lshr"))
_register([operator.neg], _instruction("fneg", "neg"))
_register([operator.invert], _instruction("", "not_"))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _register([getattr(operator, _name)], _comparison(_sign), gives_mask=True)


def _lanewise(emit: Emitter, *operands: Any) -> Typing:
    vector = common_vector(*operands)
    if vector is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, vector, *as_vectors(context, builder, args, signature.args, vector))

    return vector(*map(types.unliteral, operands)), generate


def _llvm(name: str) -> Emitter:
    return lambda builder, vector, *values: call_llvm(
        builder, f"llvm.{name}.{suffix(values[0].type)}", values[0].type, *values
    )


def _unary(name: str) -> Callable[..., Any]:
    return intrinsic(lambda typing, vector: _lanewise(_llvm(name), vector))


sqrt = _unary("sqrt")
floor = _unary("floor")
ceil = _unary("ceil")
trunc = _unary("trunc")
rint = _unary("rint")  # ties to even


@intrinsic
def fma(typing: Any, first: Any, second: Any, addend: Any) -> Typing:
    """first * second + addend: rounded once if the CPU fuses them, otherwise twice."""
    return _lanewise(_llvm("fmuladd"), first, second, addend)


def if_fused(function: Function, otherwise: Function) -> Function:
    """`function` relies on `fma` rounding only once."""
    return function if TARGET.has_fma else otherwise


@intrinsic
def absolute(typing: Any, vector: Any) -> Typing:
    """The lowest integer stays as it is."""

    def emit(builder: Any, _: VectorType, value: Any) -> Any:
        is_negative = builder.icmp_signed("<", value, ir.Constant(value.type, None))
        return builder.select(is_negative, builder.neg(value), value)

    return _lanewise(_llvm("fabs") if vector.is_float else emit, vector)


def _choice(sign: str) -> Emitter:
    compare = _comparison(sign)
    return lambda builder, vector, a, b: builder.select(compare(builder, vector, a, b), a, b)


@intrinsic
def minimum(typing: Any, first: Any, second: Any) -> Typing:
    """`first if first < second else second`: a NaN or a tie gives the second."""
    return _lanewise(_choice("<"), first, second)


@intrinsic
def maximum(typing: Any, first: Any, second: Any) -> Typing:
    """`first if first > second else second`: a NaN or a tie gives the second."""
    return _lanewise(_choice(">"), first, second)


@intrinsic
def select(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Typing:
    """At least one of the choices is a vector."""
    vector = common_vector(chosen, otherwise)
    if vector is None:
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = as_vectors(context, builder, args[1:], signature.args[1:], vector)
        return builder.select(args[0], *choices)

    return vector(mask, types.unliteral(chosen), types.unliteral(otherwise)), generate


@intrinsic
def convert(typing: Any, vector: Any, element: Any) -> Typing:
    """As a C cast does. A float must already lie in the integer's range; a mask gives 0 or 1."""
    result = VectorType(element.dtype, vector.lanes)
    is_wider = result.element.bitwidth > getattr(vector.element, "bitwidth", 1)
    if vector.is_float and result.is_float:
        name = "fpext" if is_wider else "fptrunc"
    elif vector.is_float:
        name = "fptosi" if result.is_signed else "fptoui"
    elif result.is_float:
        name = "sitofp" if vector.is_signed else "uitofp"
    else:
        name = ("sext" if vector.is_signed else "zext") if is_wider else "trunc"

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, name)(args[0], context.get_value_type(result))

    return result(vector, element), generate


@intrinsic
def bitcast(typing: Any, vector: Any, element: Any) -> Typing:
    """The same bits as other elements, in as many lanes as they fill."""
    lanes = vector.lanes * vector.element.bitwidth // element.dtype.bitwidth
    result = VectorType(element.dtype, lanes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, element), generate


@intrinsic
def any_lane(typing: Any, mask: Any) -> Typing:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(mask.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), generate


def _reduction(combine: Emitter) -> Callable[..., Any]:
    """Folds the upper half onto the lower until one lane is left. Lanes are a power of two."""

    def typer(typing: Any, vector: Any) -> Typing:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, half = args[0], vector.lanes // 2
            while half:
                lower = shuffle(builder, value, value, range(half))
                upper = shuffle(builder, value, value, range(half, 2 * half))
                value, half = combine(builder, vector, upper, lower), half // 2
            return builder.extract_element(value, ir.IntType(32)(0))

        return vector.element(vector), generate

    return intrinsic(typer)


reduce_sum = _reduction(_instruction("fadd", "add"))
reduce_min = _reduction(_choice("<"))
reduce_max = _reduction(_choice(">"))
