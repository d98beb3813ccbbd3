"""Discrete Fourier transforms."""

import math
from collections.abc import Generator, Iterator

import numpy as np

from core_ops.blocks.memory import front, scratch
from core_ops.blocks.steps import copying
from core_ops.blocks.unary import Unary
from core_ops.kernels.jit import Launch
from core_ops.kernels.signal import fourier
from core_ops.model import UNKNOWN, Array, Shape
from core_ops.model.limits import allocate
from core_ops.model.storage import parts
from core_ops.model.types import C64, F32, I32
from core_ops.schema import (
    Compound,
    Example,
    Ints,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    require,
    require_equal,
    require_rank,
    rule,
    sample,
)

_MOST_STEPS = 2**33  # seconds of work
_CACHED_ELEMENTS, _FEWEST_COLUMNS, _MOST_PASSES = 2**14, 32, 64


def _roots(length: int) -> Array:
    """By a Taylor series within 45° of an axis, which is alike on every platform."""
    out = allocate((2, length), np.float64)
    quarters = (8 * np.arange(length) + length) // (2 * length)
    angles = (4 * np.arange(length) - quarters * length) * (math.pi / 2 / length)
    cos = sin = np.ones(length)
    for power in range(18, 0, -2):
        cos = 1 - cos * angles * angles / (power * (power - 1))
        sin = 1 - sin * angles * angles / (power * (power + 1))
    sin = sin * angles
    out[0] = np.choose(quarters % 4, [cos, -sin, -cos, sin])
    out[1] = np.choose(quarters % 4, [-sin, -cos, sin, cos])
    return out


def _radices(number: int) -> Iterator[int]:
    """Its prime factors, with the twos in pairs, which halves the passes over memory."""
    while number > 1 and number % 4 == 0:
        number //= 4
        yield 4
    factor = 2
    while number > 1:
        while number % factor:
            factor = factor + 1 if factor * factor <= number else number
        number //= factor
        yield factor


def _transform(
    planes: Array, other: Array, roots: Array
) -> Generator[Launch, None, tuple[Array, Array]]:
    """In a step: the transform along the middle axis of float64 `[2, length, columns]` scratch.

    It takes turns between two such arrays, and returns first the one that has the result. Each
    element costs the sum of the length's radices.
    """
    done = 1
    for radix in _radices(planes.shape[1]):
        yield fourier.stage.on(planes, roots, done, radix, other)
        planes, other, done = other, planes, done * radix
    return planes, other


def _prepare(call: "Rfft2d") -> Step:
    (height, width), bins = call.lengths, call.output.shape[-1]
    matrices, across, down = math.prod(call.input.shape[:-2]), _roots(width), _roots(height)
    # Every stage goes over its matrices again, so they are taken a few at a time.
    fitting = max(_CACHED_ELEMENTS // width, _FEWEST_COLUMNS) // height
    together = min(max(fitting, math.ceil(matrices / _MOST_PASSES)), matrices)

    def some(x: Array, out: Array, memory: Array) -> Launches:
        count = len(x)
        rows, spare = (front(half, 2, width, height * count) for half in memory)
        yield fourier.spread.on(x, height, rows)
        spectra, spare = yield from _transform(rows, spare, across)
        if height > 1:
            kept = spectra[:, :bins].reshape(2, bins, height, count)
            yield copying(kept.transpose(0, 2, 1, 3), front(spare, 2, height, bins, count))
            columns, spare = (front(half, 2, height, bins * count) for half in (spare, spectra))
            spectra, _ = yield from _transform(columns, spare, down)
        yield fourier.collect.on(spectra.reshape(2, -1, count), out)

    def step(x: Array, out: Array) -> Launches:
        memory = scratch((2, 2 * width * height * together), np.float64)
        x, out = x.reshape(matrices, *x.shape[-2:]), parts(out).reshape(matrices, -1, 2)
        for first in range(0, matrices, together):
            yield from some(x[first : first + together], out[first : first + together], memory)

    return step


class Rfft2d(Operation, name="RFFT2D"):
    """Computes the Fourier transform of real matrices, over the last two axes.

    Each matrix is first cropped, or padded with zeros, to `lengths`. The transform is computed in
    float64 and rounded once, as in LiteRT. Only the columns up to the middle are given, as the rest
    mirror them.
    """

    input = Tensor("T", "[..., rows, columns].")
    lengths = Ints("The height and the width of the transform: powers of two.")
    output = Output(C64, "[..., height, width / 2 + 1].")

    types = (Row(T=F32, level=None, prepare=_prepare),)
    error = Compound()
    example = Example({"input": sample(F32, [[1, 2, 0, -1]]), "lengths": sample(I32, [1, 4])})

    @rule
    def has_matrices(self) -> None:
        require_rank("input", self.input, 2)

    @rule
    def lengths_are_powers_of_two(self) -> None:
        require_equal("lengths", "length", self.length_of("lengths"), 2)
        for length in self.lengths:
            is_power = length > 0 and not length & length - 1
            require(is_power, "lengths", f"has {length}; each must be a power of two")

    def shapes(self) -> list[Shape]:
        height, width = (UNKNOWN, UNKNOWN) if self.lengths is UNKNOWN else self.lengths
        return [(*self.input.shape[:-2], height, width // 2 + 1)]


def _transform_pairs(x: Array, out: Array) -> Launches:
    signals = x.reshape(-1, *x.shape[-2:])
    planes = scratch(signals.shape[::-1], np.float64)
    yield fourier.separate.on(signals, planes)
    other = scratch(planes.shape, np.float64)
    spectra, _ = yield from _transform(planes, other, _roots(planes.shape[1]))
    yield fourier.collect.on(spectra, out.reshape(signals.shape))


class Dft(Unary, name="DFT"):
    """Computes the discrete Fourier transform of complex signals of any length.

    It is computed in float64 and rounded once. Each element takes as many steps as the length's
    prime factors add up to, and a call may take 2³³ in all.
    """

    input = Tensor("T", "[..., length, 2]: real and imaginary parts.")
    output = Output("T", "The spectra, laid out alike.")

    types = (Row(T=F32, level=None, prepare=lambda call: _transform_pairs),)
    error = Compound()
    example = Example({"input": sample(F32, [[1, 0], [2, 0], [0, -1]])})

    @rule
    def has_signals(self) -> None:
        require_rank("input", self.input, 2)
        require_equal("input", "a last dimension of", self.input.shape[-1], 2)
        length = self.input.shape[-2]
        cause = f"has length {length}, whose prime factors make the transform too slow"
        require(self.work() <= _MOST_STEPS, "input", cause)

    def work(self) -> float:
        return self.input.size // 2 * sum(_radices(self.input.shape[-2]))
