"""Dynamic range: float layers whose matrices are 8-bit, and whose products quantize their input."""

import math
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from core_ops.blocks.layout import Image
from core_ops.blocks.linear.dynamic import dynamic_range, dynamic_step
from core_ops.blocks.linear.lowering import Convolution
from core_ops.blocks.memory import PackedArray, scratch
from core_ops.blocks.quantization.conversion import Activation
from core_ops.blocks.steps import clearing
from core_ops.blocks.window import WindowAxis
from core_ops.kernels.recurrent import stepping
from core_ops.kernels.recurrent.floats import Walk
from core_ops.kernels.vector import LANES
from core_ops.model import Array, Operand
from core_ops.model.launch import Label, Launch, checked, jump
from core_ops.model.quantization import per_channel
from core_ops.model.types import F32, PER_CHANNEL
from core_ops.ops.recurrent.base import Arrays, MaybeDynamic
from core_ops.ops.recurrent.sequences import Direction
from core_ops.ops.recurrent.weights import padded, stacked_width
from core_ops.profiles.rules import Rounding
from core_ops.schema import Launches


def _stack(*arguments: Any) -> None:
    *matrices, out = arguments
    out.fill(0)
    for gate, matrix in enumerate(matrices):
        out[gate * padded(len(matrix)) :][: len(matrix), 0, 0] = matrix


class ByteMatrices:
    """A matrix for each gate, as one. Its products lie as those of `Matrices` do."""

    def __init__(
        self, call: MaybeDynamic, names: Sequence[str], width: int | None = None, prefix: str = ""
    ) -> None:
        matrices, self._names = [call.tensor(prefix + name) for name in names], names
        units, self._depth = matrices[0].shape
        self.width = width or stacked_width(len(names), units)
        scales = np.resize(np.repeat([x.scale for x in matrices], padded(units)), self.width)
        shape = self.width, 1, 1, self._depth
        self._filter = Operand(PER_CHANNEL, shape, quantization=per_channel(scales.tolist(), 0))
        self._stacked = PackedArray(_stack, shape, np.int8)
        # A delegate takes no recurrent layer.
        self._how = dynamic_range(
            call.profile.declining(), asymmetric=call.asymmetric, per_pixel=True
        )

    def product(
        self,
        arrays: Arrays,
        x: Array,
        out: Array,
        bias: Array | None = None,
        bound: float = math.inf,
    ) -> Launches:
        """Each row of `x` is quantized by itself."""
        floats, rows = Operand(F32), len(x)
        conv = Convolution(
            floats,
            self._filter,
            None if bias is None else floats.shaped(bias.shape),
            floats,
            Image(1, rows, 1, self._depth),
            WindowAxis(rows, 1, 1, 1, 0, 0),
            WindowAxis(1, 1, 1, 1, 0, 0),
            self.width,
            Activation.NONE,
            (-bound, bound),
            Rounding.FLOAT32,
        )
        filter = yield from self._stacked(*(arrays[name] for name in self._names))
        yield from dynamic_step(conv, self._how)(x, filter, bias, out)

    def times(self, arrays: Arrays, x: Array) -> Generator[Launch, None, Array]:
        sums = scratch((len(x), self.width), np.float32)
        yield from self.product(arrays, x, sums)
        return sums


class TimeLoop:
    """The time steps of one direction, as a loop of launches.

    The float kernels finish each: they are given one step, and no matrix left to multiply by.
    """

    ONE = Walk(steps=1, first=0, step=0, batch=1, column=0)

    def __init__(
        self, direction: Direction, of_inputs: Sequence[Sequence[str]], of_state: Sequence[str]
    ) -> None:
        """For each sequence that it reads, and for its state, the name of each gate's matrix."""
        *self._of_inputs, self._of_state = (
            ByteMatrices(direction.call, names, prefix=direction.prefix)
            for names in (*of_inputs, of_state)
        )
        self._walk = direction.walk
        self.no_matrix = np.empty((self._of_state.width // LANES, 0, LANES), np.float32)

    def launches(
        self,
        arrays: Arrays,
        xs: Sequence[Array],
        state: Array,
        finish: Callable[[Array], Launches],
        out: Array,
    ) -> Launches:
        """`finish(sums)` updates `state` from the sums of all the matrices' products."""
        sequences = []
        for matrices, x in zip(self._of_inputs, xs, strict=True):
            sequences.append((yield from matrices.times(arrays, x)))
        done, again = scratch(1, np.int64), Label()
        yield clearing(done)
        yield again.here()
        sums = yield from self._of_state.times(arrays, state)
        for sequence in sequences:
            yield stepping.add_rows.on(sequence, done, self._walk, sums)
        yield from finish(sums)
        yield checked(stepping.finish_step.on(state, done, self._walk, out), jump(again))
