"""Locality-sensitive hashing."""

import math
from collections.abc import Generator
from enum import IntEnum

import numpy as np

from core_ops.blocks.memory import scratch
from core_ops.blocks.regions import as_bytes
from core_ops.blocks.steps import flat
from core_ops.kernels.elementwise import maps
from core_ops.kernels.jit import Launch
from core_ops.kernels.randomized import farmhash
from core_ops.model import UNKNOWN, Array, Shape
from core_ops.model.types import F16, F32, I32, QU8
from core_ops.schema import (
    Choice,
    Elementwise,
    Example,
    Launches,
    Operation,
    OptionalTensor,
    Output,
    Row,
    Step,
    Tensor,
    nnapi_rule,
    require,
    require_equal,
    require_rank,
    rule,
    sample,
)

_UNWEIGHTED = np.empty(0, np.float32)


class Projection(IntEnum):
    SPARSE_DEPRECATED = 1
    DENSE = 2
    SPARSE = 3


def _as_floats(array: Array) -> Generator[Launch, None, Array]:
    """Not `via_float32`, which would also widen the input, whose own bytes are hashed."""
    if array.dtype == np.float32:
        return flat(array)
    floats = scratch(array.size, np.float32)
    yield maps.widen_halves.on(flat(array), floats)
    return floats


def prepare_projection(call: "LshProjection") -> Step:
    is_dense = call.projection is Projection.DENSE
    offset = 1 << call.seeds.shape[1] % 32 if call.projection is Projection.SPARSE else 0

    def step(seeds: Array, x: Array, weights: Array | None, out: Array) -> Launches:
        floats = yield from _as_floats(seeds)
        factors = _UNWEIGHTED if weights is None else (yield from _as_floats(weights))
        rows = as_bytes(x).reshape(len(x), math.prod(x.shape[1:]) * x.itemsize)
        key = scratch(farmhash.SEED_BYTES + rows.shape[1], np.uint8)
        signs = out if is_dense else scratch(seeds.shape, np.int32)
        yield farmhash.signs.on(floats, rows, factors, key, flat(signs))
        if not is_dense:
            yield farmhash.pack_signs.on(signs, offset, out)

    return step


class LshProjection(Operation, name="LSH_PROJECTION"):
    """Projects a tensor to bits by locality-sensitive hashing.

    Each seed gives a bit. The seed's four bytes as a float32, and then the bytes of a row of the
    input, are hashed with FarmHash's `Fingerprint64`. These hashes, as signed numbers times the
    rows' weights, are summed in float64. The bit is 1 if the sum is above 0.

    `DENSE` gives each bit as an element. `SPARSE_DEPRECATED` gives each function's `k` bits as one
    number, highest bit first. `SPARSE` adds `i × 2^k` to that of function `i`. The sums wrap in 32
    bits, and for `k` = 32, which C++ leaves undefined, `i` is added, as on AArch64.

    NNAPI's code needs `weights` for `DENSE` and refuses them otherwise; outside it they are
    optional for all three.
    """

    seeds = Tensor("T", "[functions, bits]: a seed for each bit; 32 bits at most.", rank=2)
    input = Tensor("X", "A tensor whose rows lie along its first axis.")
    weights = OptionalTensor("T", "The weight of each row.", rank=1)
    projection = Choice(Projection, "How the bits are given.")
    output = Output(I32, "[functions × bits] if dense, else [functions].")
    types = (
        Row(T=F32, X=(F32, I32, QU8), level=1, prepare=prepare_projection),
        Row(T=F32, X=F16, level=3, prepare=prepare_projection),
        Row(T=F16, X=(F32, F16, I32, QU8), level=3, prepare=prepare_projection),
    )
    error = Elementwise()
    example = Example(
        {
            "seeds": sample(F32, [[0.125, 0.5], [-0.25, 1.5]]),
            "input": sample(I32, [[1, 2], [3, 4], [5, 6]]),
            "projection": 3,
        }
    )

    @rule
    def sizes_agree(self) -> None:
        require_rank("input", self.input, 1)
        bits = self.seeds.shape[1]
        require(bits <= 32, "seeds", f"has {bits} bits a function; it may have 32 at most")
        if self.weights:
            rows = self.input.shape[0]
            require_equal("weights", "length", self.weights.shape[0], rows, "one for each row")

    @nnapi_rule
    def weighs_only_dense(self) -> None:
        if self.projection == Projection.DENSE:
            require(self.weights, "weights", "is omitted, but a dense projection needs it")
        else:
            require(not self.weights, "weights", "must be omitted from a sparse projection")

    def shapes(self) -> list[Shape]:
        if self.projection is UNKNOWN:
            return [(UNKNOWN,)]
        return [(self.seeds.size if self.projection is Projection.DENSE else self.seeds.shape[0],)]

    def work(self) -> float:
        return self.seeds.size * (self.input.size + 16 * self.input.shape[0])
