"""CAST, which joins NNAPI's and the Arm Compute Library's."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.steps import bits, clearing, copy_elements, copying, flat, mapping, storage
from core_ops.blocks.unary import Pointwise
from core_ops.kernels.elementwise import cast
from core_ops.kernels.jit import Kernel
from core_ops.model import Array, OperandType
from core_ops.model.storage import parts
from core_ops.model.types import (
    BOOL8,
    C64,
    F16,
    F32,
    I32,
    QS8,
    QU8,
    QU16,
    SYMM8,
    SYMM16,
    TENSOR_TYPES,
)
from core_ops.profiles import rules
from core_ops.schema import (
    Choice,
    Computed,
    Example,
    Launches,
    Output,
    Proportional,
    Row,
    Step,
    Tensor,
    sample,
)

_REAL_TYPES = tuple(type for type in TENSOR_TYPES if type is not C64)

View = Callable[[Array], Array]


class Policy(IntEnum):
    SATURATE = 0
    WRAP = 1


def _step(kernel: Kernel, low: int, high: int, read: View = storage, write: View = bits) -> Step:
    def step(x: Array, out: Array) -> Launches:
        return (kernel.on(read(x.reshape(-1)), (low, high), write(out.reshape(-1))),)

    return step


def _element(type: OperandType, view: View) -> Any:
    return view(np.empty(0, type.dtype)).dtype.type


def _prepare(call: "Cast") -> Step | Computed:
    source, target = call.input.type, call.output.type
    if call.is_copy():
        return copy_elements(call)
    if target is BOOL8:
        significant = 2 ** (8 * source.dtype.itemsize - source.is_float) - 1  # -0 is false
        return _step(cast.to_boolean[_element(source, bits)], 0, significant, read=bits)
    if source.is_float:
        return _from_float(call)
    low, high = (0, 1) if source is BOOL8 else source.range
    if target.is_float:
        kernel = cast.to_float[_element(source, storage), target.dtype.name]
        return _step(kernel, low, high, write=storage)
    if call.policy is Policy.SATURATE:
        low, high = max(low, target.range[0]), min(high, target.range[1])
    return _step(
        cast.between_integers[_element(source, storage), _element(target, bits)], low, high
    )


def _from_float(call: "Cast") -> Step | Computed:
    name, target = call.input.type.dtype.name, call.output.type
    if target.is_float:
        return mapping(cast.between_floats[name, target.dtype.name])(call)
    if call.profile.cast is rules.Cast.NAN_TO_ZERO:
        return _truncating(name, target)
    truncate = _truncating("float32", target)

    def step(x: Array, out: Array) -> Launches:
        source, floats = flat(x), scratch(x.size, np.float32)
        if name != "float32":
            source = scratch(x.size, np.float32)
            yield cast.between_floats[name, "float32"].on(flat(x), source)
        yield cast.replace_nan.on(source, math.inf, floats)
        yield from truncate(floats, out)

    return step


def _truncating(name: str, target: OperandType) -> Step:
    low, high = target.range
    if target.dtype.itemsize <= 2:
        return _step(cast.to_short_integer[name, _element(target, bits)], low, high)
    return _step(cast.to_long_integer[name, target.dtype.type], low, high + 1, write=storage)


def _to_complex(x: Array, out: Array) -> Launches:
    return clearing(parts(out)), copying(x, parts(out)[..., 0])


class Cast(Pointwise, name="CAST"):
    """Converts each element to the type declared for the output.

    Any real tensor type converts to any other, and float32 to complex. Quantization is ignored on
    both sides: a quantized type is just its integer element.

    | From → to | Result |
    |---|---|
    | a type → itself | The same bytes. |
    | integer → integer | The value, if it fits. Otherwise `SATURATE` gives the nearer end of the range, and `WRAP` the low bits. |
    | float → integer | Truncated toward zero, then clamped, under either policy. NaN follows the rule for `cast`. |
    | any → float | The exact value rounded once, to nearest even. Overflow gives ±∞. |
    | any → `TENSOR_BOOL8` | 0 for zero of either sign, else 1 (NaN too). |
    | `TENSOR_BOOL8` → any | 0 for a zero byte, else 1. |

    This equals NNAPI and the Arm Compute Library on AArch64 for the pairs that they have. Where
    ACL's result depends on an element's position (64-bit integer → float32, and float → 8 bits in
    older releases), the table holds. Pairs that NNAPI lacks, and `WRAP`, run under every
    profile and report no feature level.
    """  # noqa: E501 (table rows)

    input = Tensor("T", "A tensor of any rank.")
    policy = Choice(
        Policy, "For integers that do not fit.", default=Policy.SATURATE, since=None, rule="C1"
    )
    output = Output("U", "The same shape, in the type that the caller declares.")

    beyond_nnapi = True
    types = (
        Row(T=(F16, F32, I32, QU8), U=(F16, F32, I32, QU8), level=3, prepare=_prepare),
        *(Row(T=t, U=t, level=4, prepare=_prepare) for t in (BOOL8, QS8, SYMM8, QU16, SYMM16)),
        Row(T=_REAL_TYPES, U=_REAL_TYPES, level=None, prepare=_prepare),
        Row(T=C64, U=C64, level=None, prepare=_prepare),
        Row(T=F32, U=C64, level=None, prepare=lambda call: _to_complex),
    )
    profile_fields = ("cast",)
    error = Proportional()
    example = Example(
        {"input": sample(F32, [-1.5, 2.5, 99.9, 300.0])}, [sample(OperandType.TENSOR_UINT8)]
    )

    def is_copy(self) -> bool:
        return self.input.type.dtype == self.output.type.dtype
