"""Operations on two tensors that broadcast: their shapes, and the steps that walk them."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np

from core_ops.blocks.chains import Chainable
from core_ops.blocks.quantization.conversion import Activation, every_byte
from core_ops.blocks.steps import bits
from core_ops.blocks.widening import via_wider_integers
from core_ops.kernels.elementwise import integer_pairs, pairs
from core_ops.kernels.elementwise.integer_pairs import Function
from core_ops.kernels.elementwise.maps import WIDTH
from core_ops.kernels.jit import Kernel
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.limits import allocate
from core_ops.schema import Launches, Output, Prepare, Step, Tensor, require

A_DOC = "A tensor."
B_DOC = "A tensor that broadcasts with `a`."


class Broadcasting(Chainable):
    """An operation whose first two inputs broadcast, whatever their names."""

    output = Output("T", "The result for each pair of elements.")

    @property
    def pair(self) -> tuple[Operand, Operand]:
        first, second, *_ = self.input_parameters
        return getattr(self, first), getattr(self, second)

    def shapes(self) -> list[Shape]:
        first, second, *_ = self.input_parameters
        return [broadcast_shape(self.pair[0].shape, self.pair[1].shape, second, f"`{first}`")]

    def work(self) -> float:
        return self.output.size


class Binary(Broadcasting):
    a = Tensor("T", A_DOC)
    b = Tensor("T", B_DOC)


def broadcast_shape(first: Shape, second: Shape, parameter: str, other: str) -> Shape:
    """The shape that both stretch to. A refusal blames `parameter`, whose shape is `second`."""
    sizes = []
    for m, n in zip_longest(reversed(tuple(first)), reversed(tuple(second)), fillvalue=1):
        if m is UNKNOWN or n is UNKNOWN:
            known = n if m is UNKNOWN else m
            sizes.append(UNKNOWN if known is UNKNOWN or known == 1 else known)
            continue
        require(
            m == n or 1 in (m, n),
            parameter,
            f"has shape {list(second)}, which does not broadcast with {list(first)} of {other};"
            " counted from the last, each pair of dimensions must be equal or hold a 1",
        )
        sizes.append(n if m == 1 else m)
    return tuple(reversed(sizes))


def collapsed_axes(first: Shape, second: Shape) -> list[tuple[int, int, int]]:
    """(length, first's stride, second's stride), innermost first, with like neighbours merged."""
    axes: list[tuple[int, int, int]] = []
    first_size = second_size = 1
    for m, n in zip_longest(reversed(first), reversed(second), fillvalue=1):
        if m == n == 1:
            continue
        if axes and (axes[-1][1] > 0, axes[-1][2] > 0) == (m > 1, n > 1):
            axes[-1] = (axes[-1][0] * max(m, n), *axes[-1][1:])
        else:
            axes.append((max(m, n), first_size * (m > 1), second_size * (n > 1)))
        first_size, second_size = first_size * m, second_size * n
    return axes or [(1, 1, 1)]


def _walk(first: Shape, second: Shape) -> Array:
    """The argument `walk` of `pairs.pairwise`."""
    (length, *strides), *outer = collapsed_axes(first, second)
    periods = [1 - stride for stride in strides]
    if not any(periods) and length < WIDTH and outer and length * outer[0][0] >= 8 * WIDTH:
        # A short last axis stays in a register, so that a run can span the next axis too.
        count, *strides = outer.pop(0)
        length, periods = length * count, [0 if stride else length for stride in strides]
    return np.array([(length, *periods), *(outer or [(1, 0, 0)])], np.int64)


def _flat(array: Array) -> Array:
    return bits(array.reshape(-1)) if array.itemsize == 1 else array.reshape(-1)


def pair_step(kernel: Kernel, a: Operand, b: Operand, settings: Any = ()) -> Step:
    """The step `(a, b, out)` of a `pairwise` kernel. Its 8-bit elements are all uint8."""
    walk = _walk(a.shape, b.shape)

    def step(x: Array, y: Array, out: Array) -> Launches:
        return (kernel.on(_flat(x), _flat(y), walk, settings, _flat(out)),)

    return step


def pairing(kernel: Kernel, settings: Any = ()) -> Prepare:
    """The prepare of an operation that is one `pairwise` kernel with fixed settings."""
    return lambda call: pair_step(kernel, call.pair[0], call.pair[1], settings)


def integer_step(
    function: Function, call: Broadcasting, activation: Activation = Activation.NONE
) -> Step:
    """On the elements as they are stored, for any integer type but uint64."""
    type = call.output.type
    (low, high), (lowest, highest) = activation.bounds, type.range
    bounds = int(max(low, lowest)), int(min(high, highest))
    settings = integer_pairs.Settings(function.value, type.storage.bits, lowest, *bounds)
    return via_wider_integers(pair_step(integer_pairs.apply, *call.pair, settings))


def on_integers(function: Function) -> Prepare:
    return lambda call: integer_step(function, call)


def pair_table_step(function: Callable[[Array, Array], Array], a: Operand, b: Operand) -> Step:
    """For 8-bit tensors: `function` is asked once, for a column and a row of `every_byte`."""
    table = allocate((256, 256), np.uint8)
    table[...] = function(every_byte(a)[:, None], every_byte(b))
    return pair_step(pairs.look_up, a, b, table.reshape(-1))
