"""Matrix products, as convolutions with one tap over a column of pixels."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from core_ops.blocks.broadcasting import broadcast_shape
from core_ops.blocks.float16 import via_float32
from core_ops.blocks.layout import Image
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import ACTIVATION_DOC, Activation
from core_ops.blocks.steps import bits, copying
from core_ops.blocks.window import WindowAxis
from core_ops.kernels.movement import transpose
from core_ops.model import Array, Operand, Shape, is_known
from core_ops.model.types import F16, F32, I32, QS8
from core_ops.ops.linear.dense import dense_step
from core_ops.ops.linear.lowering import Convolution
from core_ops.ops.linear.weighted import (
    BIAS_DOC,
    level_for_scales,
    require_bias_scale,
    require_channels,
    rounded_step,
    weighted_convolution,
    weighted_rows,
)
from core_ops.schema import (
    Bool,
    Choice,
    Example,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    SumOfProducts,
    Tensor,
    Weighted,
    nnapi_rule,
    require,
    require_elements,
    require_equal,
    require_rank,
    rule,
    sample,
)


def _product_shapes(matrices: int, rows: int, depth: int, channels: int) -> dict[str, Any]:
    return {
        "image": Image(matrices, rows, 1, depth),
        "rows": WindowAxis(rows, 1, 1, 1, 0, 0),
        "columns": WindowAxis(1, 1, 1, 1, 0, 0),
        "channels": channels,
    }


@dataclass(frozen=True)
class _Filters:
    """Matrices as filters, repeated to fill `batches`."""

    batches: Shape = ()
    by_column: bool = False

    def __call__(self, matrices: Array) -> Array:
        rows = matrices.swapaxes(-1, -2) if self.by_column else matrices
        if self.batches:
            rows = np.broadcast_to(rows, (*self.batches, *rows.shape[-2:]))
        return rows[..., None, None, :]


def _is_declined(weights: Operand) -> bool:
    """A delegate takes signed weights only if they are symmetric."""
    return weights.type is QS8 and weights.zero_point != 0


def _product(conv: Convolution) -> Step:
    return rounded_step(conv.output, conv.rounding, lambda x: dense_step(replace(conv, rounding=x)))


def _prepare_fully_connected(call: "FullyConnected") -> Step:
    (rows, units), depth = call.output.shape, call.weights.shape[1]
    rounding = call.profile.declining(_is_declined(call.weights)).fully_connected
    shapes = _product_shapes(1, rows, depth, units)
    return _product(weighted_convolution(call, call.weights, rounding, view=_Filters(), **shapes))


class FullyConnected(Operation, name="FULLY_CONNECTED"):
    """Multiplies rows of the input by a matrix of weights, and adds a bias.

    The input is read as `[batches, depth]`, whatever its shape, and the result is
    input × weightsᵀ + bias. In NNAPI, only the number of batches may be 0. With a depth of 0, the
    input's last dimension is 0 and the others are the batches.

    The arithmetic is that of CONV_2D, with the rule for `fully_connected`. The delegate declines
    signed weights whose zero point is not 0.

    `TENSOR_QUANT8_ASYMM` needs feature level 3 unless the output's scale is above input scale ×
    weights scale. Per-channel weights, ranks other than 2 to 4, and a bias with another scale are
    outside NNAPI.
    """

    input = Tensor("T", "A tensor whose size is a multiple of the depth.", nnapi_rank=4)
    weights = Tensor("W", "`[units, depth]`.", rank=2)
    bias = Tensor("B", BIAS_DOC.format("weights"), rank=1)
    activation = Choice(Activation, ACTIVATION_DOC)
    output = Output("T", "`[batches, units]`.")

    types = weighted_rows(_prepare_fully_connected, level=1, per_channel=False)
    nnapi_empty = True
    profile_fields = ("fully_connected", "clamp")
    error = SumOfProducts()
    weighted = Weighted("input", "weights", "bias")
    example = Example(
        {
            "input": sample(F32, [[1, 2, 3], [4, 5, 6]]),
            "weights": sample(F32, [[1.0, 0.0, -1.0], [0.5, 0.5, 0.5]]),
            "bias": sample(F32, [0, 1]),
            "activation": 0,
        }
    )

    @nnapi_rule
    def input_is_no_vector(self) -> None:
        cause = f"has rank {self.input.rank}; it must have rank 2 to 4"
        require(self.input.rank >= 2, "input", cause)

    @nnapi_rule
    def weights_have_elements(self) -> None:
        require_elements("weights", self.weights)

    @rule
    def input_is_whole_rows(self) -> None:
        require_channels("weights", self.weights, 0, self.bias)
        size, depth = self.input.size, self.weights.shape[1]
        if is_known(depth) and not depth:
            require_equal("input", "a shape that ends in", self.input.shape[-1:], (0,), "the depth")
            return
        cause = f"has {size} elements; that must be a multiple of {depth}, the depth of `weights`"
        require(size % depth == 0, "input", cause)

    @nnapi_rule
    def scales_agree(self) -> None:
        require_bias_scale("weights", self.input, self.weights, self.bias)

    def shapes(self) -> list[Shape]:
        units, depth = self.weights.shape
        if is_known(depth) and not depth:
            return [(math.prod(self.input.shape[:-1]), units)]
        return [(self.input.size // depth, units)]

    def extra_level(self) -> int:
        return level_for_scales(self.input, self.weights, self.output.scale)


def _prepare_batch_matmul(call: "BatchMatmul") -> Step:
    *batches, rows, channels = call.output.shape
    count, depth = math.prod(batches), call.a.shape[-2 if call.transpose_a else -1]
    per_image = math.prod(call.b.shape[:-2]) > 1
    # With one matrix on the right, all those on the left are one tall matrix.
    matrices = (count, rows) if per_image else (1, count * rows)
    rounding = call.profile.declining(_is_declined(call.b)).batch_matmul
    product = _product(
        Convolution(
            call.a,
            call.b,
            None,
            call.output,
            activation=Activation.NONE,
            bounds=call.a.type.range if call.a.type is I32 else Activation.NONE.bounds,
            rounding=rounding,
            view=_Filters(tuple(batches) if per_image else (), by_column=not call.transpose_b),
            per_image=per_image,
            **_product_shapes(*matrices, depth, channels),
        )
    )

    def step(a: Array, b: Array, out: Array) -> Launches:
        if call.transpose_a and depth:
            stored, a = a, scratch((*a.shape[:-2], rows, depth), a.dtype)
            source, target = bits(stored).reshape(-1, depth, rows), bits(a).reshape(-1, rows, depth)
            yield transpose.swap_inner_axes.on(source, target)
        if a.size < count * rows * depth:
            stored, a = a, scratch((*batches, rows, depth), a.dtype)
            yield copying(stored, a)
        yield from product(a, b, None, out)

    return step


class BatchMatmul(Operation, name="BATCH_MATMUL"):
    """Multiplies two stacks of matrices, pair by pair.

    The last two dimensions are the matrices. In NNAPI the others must be equal, at ranks 2 to 4;
    outside it they broadcast. (NNAPI's CPU code does not check them, but its header asks for it.)

    Floats are summed in float32; float16 is widened first and rounded once. `TENSOR_INT32` wraps.
    Quantized results are as in CONV_2D, with the rule for `batch_matmul`. The delegate declines a
    `b` whose zero point is not 0.
    """

    a = Tensor("T", "`[..., rows, depth]`, unless transposed.", nnapi_rank=4)
    b = Tensor("T", "`[..., depth, columns]`, unless transposed.", nnapi_rank=4)
    transpose_a = Bool("Whether the last two dimensions of `a` are swapped (NNAPI's adj_x).")
    transpose_b = Bool("Whether the last two dimensions of `b` are swapped (NNAPI's adj_y).")
    output = Output("T", "`[..., rows, columns]`.")

    types = (
        Row(T=(F32, I32, QS8), level=6, prepare=_prepare_batch_matmul),
        Row(T=F16, level=6, prepare=via_float32(_prepare_batch_matmul)),
    )
    profile_fields = ("batch_matmul",)
    error = SumOfProducts()
    weighted = Weighted("a", "b", None, stacked=True)
    example = Example(
        {
            "a": sample(F32, [[[1, 2, 3], [4, 5, 6]]]),
            "b": sample(F32, [[[1, 0], [0, 1], [-1, 1]]]),
            "transpose_a": False,
            "transpose_b": False,
        }
    )

    @rule
    def depths_agree(self) -> None:
        require_rank("a", self.a, 2)
        require_rank("b", self.b, 2)
        depth = self.a.shape[-2 if self.transpose_a else -1]
        got = self.b.shape[-1 if self.transpose_b else -2]
        require_equal("b", "depth", got, depth, "that of `a`")

    @nnapi_rule
    def batches_are_equal(self) -> None:
        batches = self.b.shape[:-2], self.a.shape[:-2]
        require_equal("b", "the leading dimensions", *batches, "those of `a`")

    @rule
    def batches_broadcast(self) -> None:
        self._batches()

    def _batches(self) -> Shape:
        return broadcast_shape(self.a.shape[:-2], self.b.shape[:-2], "b", "`a`")

    def shapes(self) -> list[Shape]:
        rows = self.a.shape[-1 if self.transpose_a else -2]
        columns = self.b.shape[-2 if self.transpose_b else -1]
        return [(*self._batches(), rows, columns)]
