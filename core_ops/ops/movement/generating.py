"""Making a tensor out of a few values."""

import math

import numpy as np

from core_ops.blocks.empty import filling
from core_ops.blocks.regions import as_bytes
from core_ops.blocks.steps import bits, copying
from core_ops.kernels.jit import in_python
from core_ops.kernels.movement import gathering
from core_ops.model import UNKNOWN, Array, Operand, Shape
from core_ops.model.types import F16, F32, I32, I64
from core_ops.ops.movement.base import element, movement_rows, require_at_least
from core_ops.schema import (
    Axis,
    Elementwise,
    Example,
    Float,
    Int,
    Ints,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    Tensor,
    require,
    require_equal,
    rule,
    sample,
)


def prepare_fill(call: "Fill") -> Step:
    return filling(call.value)


class Fill(Operation, name="FILL"):
    """Makes a tensor of a given shape, with one value throughout.

    The output has the tensor type of `value`. Outside NNAPI, an `INT32` may also fill an output
    declared as another integer or quantized type; a narrow one takes its low bits. A dimension of
    0 gives an empty output.
    """

    shape = Ints("The output's dimensions.", type="I")
    value = Float("Every element.", type="S", counted_in=("output",))
    output = Output("T", "The filled tensor.")
    types = movement_rows(prepare_fill, {F32: 4, F16: 4, I32: 4}, indexed=True, scalar=True)
    error = Elementwise()
    example = Example({"shape": sample(I32, [2, 3]), "value": 1.5})

    def implied_output(self, index: int) -> Operand | None:
        return Operand(I32, UNKNOWN) if type(self.value) is int else None

    @rule
    def is_a_shape(self) -> None:
        require_at_least("shape", self.shape, 0)

    def shapes(self) -> list[Shape]:
        return [self.shape]

    def work(self) -> float:
        return self.output.size


def _count_up(start: Array, delta: Array, out: Array) -> None:
    out[:1], out[1:] = start, delta
    with np.errstate(over="ignore"):
        np.add.accumulate(out, dtype=out.dtype, out=out)


def prepare_range(call: "Range") -> Step:
    start, delta = (element(value, call.output) for (value,) in (call.start, call.delta))
    return lambda out: (in_python(_count_up, start, delta, out),)


class Range(Operation, name="RANGE"):
    """Counts from `start` in steps of `delta`, and stops short of `limit`.

    NNAPI has no such operation; it is LiteRT's. There are `ceil(|(limit − start) ÷ delta|)`
    elements, worked out exactly for integers and in float32 for floats. Each is the one before plus
    `delta`, so float rounding adds up, as it does in LiteRT.
    """

    start = Ints("The first element, with shape [1] or [].", type="T")
    limit = Ints("The value to stop before, with shape [1] or [].", type="T")
    delta = Ints("The step towards `limit`, with shape [1] or [].", type="T")
    output = Output("T", "The sequence.")
    types = (Row(T=(F32, I32, I64), level=None, prepare=prepare_range),)
    error = Elementwise()
    example = Example(
        {"start": sample(I32, [2]), "limit": sample(I32, [9]), "delta": sample(I32, [3])}
    )

    @rule
    def one_element_each(self) -> None:
        for name in "start", "limit", "delta":
            require_equal(name, "length", self.length_of(name), 1)

    @rule
    def reaches_the_limit(self) -> None:
        for name, values in (("start", self.start), ("limit", self.limit), ("delta", self.delta)):
            require(math.isfinite(values[0]), name, f"is {values[0]}; it must be finite")
        (start,), (limit,), (delta,) = self.start, self.limit, self.delta
        leads_there = (delta > 0 and start <= limit) or (delta < 0 and start >= limit)
        require(leads_there, "delta", f"is {delta}; it must lead from {start} to {limit}")

    def shapes(self) -> list[Shape]:
        (start,), (limit,), (delta,) = self.start, self.limit, self.delta
        if self.output.type is not F32:
            return [(-((start - limit) // delta),)]
        with np.errstate(over="ignore"):
            steps = float((np.float32(limit) - np.float32(start)) / np.float32(delta))
        require(math.isfinite(steps), "delta", f"is {delta}; the number of steps must be finite")
        return [(math.ceil(steps),)]

    def work(self) -> float:
        return self.output.size


def prepare_one_hot(call: "OneHot") -> Step:
    outer = math.prod(call.indices.shape[: call.axis])

    def step(indices: Array, on: Array, off: Array, out: Array) -> Launches:
        yield copying(bits(off), bits(out.reshape(-1)))
        planes = as_bytes(out).reshape(outer, call.depth, -1)
        yield gathering.mark.on(indices.reshape(outer, -1), as_bytes(on), planes)

    return step


class OneHot(Operation, name="ONE_HOT"):
    """Turns each index into a vector that is `on` at that index and `off` elsewhere.

    NNAPI has no such operation; it is LiteRT's. The vectors lie along a new axis. An index that is
    negative, or `depth` or more, gives one that is `off` throughout.
    """

    indices = Tensor("I", "A tensor of any rank.")
    depth = Int("The length of each vector.", minimum=0)
    on = Tensor("T", "The one element at the index.", rank=(0, 1))
    off = Tensor("T", "The one element everywhere else.", rank=(0, 1))
    axis = Axis("The new axis's place in the output.", of="indices", extra=1)
    output = Output("T", "The vectors, quantized as `on` is.", like="on")
    types = movement_rows(prepare_one_hot, {}, indexed=True)
    error = Elementwise()
    example = Example(
        {
            "indices": sample(I32, [2, 0]),
            "depth": 3,
            "on": sample(F32, [1]),
            "off": sample(F32, [0]),
            "axis": -1,
        }
    )

    @rule
    def two_elements_alike(self) -> None:
        require_equal("on", "size", self.on.size, 1)
        require_equal("off", "size", self.off.size, 1)
        cause = f"is {self.off}; it must be quantized as `on` is"
        require(self.off.quantization == self.on.quantization, "off", cause)

    def shapes(self) -> list[Shape]:
        return [(*self.indices.shape[: self.axis], self.depth, *self.indices.shape[self.axis :])]

    def work(self) -> float:
        return self.output.size
