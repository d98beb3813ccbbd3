"""Matrix products, as convolutions with one tap over a column of pixels."""

import math
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

from core_ops.blocks.broadcasting import broadcast_shape
from core_ops.blocks.float16 import via_float32
from core_ops.blocks.layout import Image
from core_ops.blocks.linear.dynamic import dynamic_range
from core_ops.blocks.linear.lowering import Convolution, DynamicRange, MatrixFilters, unpacking
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import ACTIVATION_DOC, Activation
from core_ops.blocks.steps import bits, copying
from core_ops.blocks.window import WindowAxis
from core_ops.kernels.movement import transpose
from core_ops.model import Array, Operand, OperandType, Shape, is_known
from core_ops.model.quantization import PerAxis, per_block
from core_ops.model.types import F16, F32, I32, I64, QS8, QU8, SYMM16
from core_ops.ops.linear.attention import fuse_attention
from core_ops.ops.linear.fusion import Layer
from core_ops.ops.linear.weighted import (
    BIAS_DOC,
    DYNAMIC_FIELDS,
    SIGNED_8,
    can_dequantize,
    is_dynamic,
    level_for_scales,
    require_bias_scale,
    require_channels,
    require_symmetric,
    rounded_layer,
    rounding_profile,
    weighted_convolution,
    weighted_rows,
)
from core_ops.ops.linear.wide import sums_in_64_bits
from core_ops.profiles import Profile, rules
from core_ops.profiles.rules import Rounding
from core_ops.schema import (
    Bool,
    Choice,
    Example,
    Fusion,
    Launches,
    Member,
    Operation,
    OptionalTensor,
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

_BLOCKS = OperandType.TENSOR_QUANT4_ASYMM_SIGNED_PER_BLOCK
_ASYMMETRIC_DOC = "With dynamic range, whether each row of the input asks for a zero point."


def product_shapes(matrices: int, rows: int, depth: int, channels: int) -> dict[str, Any]:
    return {
        "image": Image(matrices, rows, 1, depth),
        "rows": WindowAxis(rows, 1, 1, 1, 0, 0),
        "columns": WindowAxis(1, 1, 1, 1, 0, 0),
        "channels": channels,
    }


def _is_declined(weights: Operand) -> bool:
    """A delegate takes signed weights only if they are symmetric."""
    return weights.type is QS8 and weights.zero_point != 0


def _dynamic_range(call: "FullyConnected", profile: Profile) -> DynamicRange:
    weights, asymmetric = call.weights, call.asymmetric
    if weights.type is _BLOCKS:
        asymmetric = True
    elif profile.dynamic_range is rules.DynamicRange.SYMMETRIC_FOR_4_BITS:
        (units, depth), is_packed = weights.shape, weights.type.storage.is_packed
        asymmetric &= not (is_packed and units >= 4 and depth >= 32 and depth % 2 == 0)
    return dynamic_range(profile, asymmetric=asymmetric, per_pixel=True)


def _with_bfloat16_scales(weights: Operand) -> Operand:
    along = weights.quantization
    assert isinstance(along, PerAxis) and along.block_size
    scales = along.scales.astype(ml_dtypes.bfloat16).astype(np.float32)
    return Operand(_BLOCKS, weights.shape, quantization=per_block(scales, along.block_size, 1))


def _lowered(call: "FullyConnected") -> Convolution:
    (rows, units), weights = call.output.shape, call.weights
    is_odd = weights.type.storage.is_packed and weights.shape[1] % 2 == 1
    profile = rounding_profile(call, _is_declined(weights) or is_odd)
    rounding, how = profile.fully_connected.of(call.input.type is not QU8), None
    if is_dynamic(call):
        how = _dynamic_range(call, profile)
        if weights.type is _BLOCKS and profile.dynamic_range is rules.DynamicRange.ASYMMETRIC:
            weights = _with_bfloat16_scales(weights)
    elif call.input.type is SYMM16 and sums_in_64_bits(weights, call.bias):
        rounding = Rounding.TWICE_AWAY if weights.type is SYMM16 else profile.word_fully_connected
    shapes = product_shapes(1, rows, weights.shape[1], units)
    return weighted_convolution(call, weights, rounding, MatrixFilters(), dynamic=how, **shapes)


def _prepare_fully_connected(call: "FullyConnected") -> Step:
    return rounded_layer(call.lowered())


class FullyConnected(Layer, name="FULLY_CONNECTED"):
    """Multiplies rows of the input by a matrix of weights, and adds a bias.

    The input is read as `[batches, depth]`, whatever its shape, and the result is
    input × weightsᵀ + bias. In NNAPI, only the number of batches may be 0. With a depth of 0, the
    input's last dimension is 0 and the others are the batches.

    The arithmetic is that of CONV_2D, with the rule for `fully_connected`. The delegate declines
    signed weights whose zero point is not 0, and 4-bit weights of an odd depth. With an int16
    input, an int64 bias and narrower weights, the rule is that for `word_fully_connected`.

    With dynamic range, each row has its own range. Weights may then have a scale for each block
    along the depth; the row always has a zero point, and its products are summed in float32.

    `TENSOR_QUANT8_ASYMM` needs feature level 3 unless the output's scale is above input scale ×
    weights scale. Per-channel weights, ranks other than 2 to 4, and a bias with another scale are
    outside NNAPI.
    """

    input = Tensor("T", "A tensor whose size is a multiple of the depth.", nnapi_rank=4)
    weights = Tensor("W", "`[units, depth]`.", rank=2)
    bias = Tensor("B", BIAS_DOC.format("weights"), rank=1)
    activation = Choice(Activation, ACTIVATION_DOC)
    asymmetric = Bool(_ASYMMETRIC_DOC, default=False, since=None)
    output = Output("T", "`[batches, units]`.")

    types = (
        *weighted_rows(_prepare_fully_connected, level=1, per_channel=False),
        Row(T=SYMM16, W=SYMM16, B=(I64, I32), level=None, prepare=_prepare_fully_connected),
        Row(T=F32, W=_BLOCKS, B=F32, level=None, prepare=_prepare_fully_connected),
    )
    forms = ("input weights bias activation [asymmetric]",)
    nnapi_empty = True
    profile_fields = ("fully_connected", "word_fully_connected", "clamp", *DYNAMIC_FIELDS)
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
    def quantization_fits(self) -> None:
        require_symmetric("weights", self.input, self.weights)
        if isinstance(along := self.weights.quantization, PerAxis) and along.block_size:
            require_equal("weights", "blocks along dimension", along.dim, 1, "that of its depth")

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

    def lowered(self) -> Convolution:
        return _lowered(self)

    def takes_quantized_weights(self, weights: Operand) -> bool:
        return can_dequantize(weights, 0)

    def extra_level(self) -> int:
        return level_for_scales(self.input, self.weights, self.output.scale)


def _prepare_batch_matmul(call: "BatchMatmul") -> Step:
    *batches, rows, channels = call.output.shape
    count, depth = math.prod(batches), call.a.shape[-2 if call.transpose_a else -1]
    per_image = math.prod(call.b.shape[:-2]) > 1
    # With one matrix on the right, all those on the left are one tall matrix.
    matrices = (count, rows) if per_image else (1, count * rows)
    profile, how = call.profile.declining(_is_declined(call.b) or call.a.type is SYMM16), None
    if is_dynamic(call):
        how = dynamic_range(profile, asymmetric=call.asymmetric, per_pixel=True)
    product = rounded_layer(
        Convolution(
            call.a,
            call.b,
            call.bias,
            call.output,
            activation=call.activation,
            bounds=call.a.type.range if call.a.type is I32 else call.activation.bounds,
            rounding=profile.batch_matmul,
            view=unpacking(
                call.b, MatrixFilters(tuple(batches) if per_image else (), not call.transpose_b)
            ),
            per_image=per_image,
            dynamic=how,
            **product_shapes(*matrices, depth, channels),
        )
    )

    def step(a: Array, b: Array, bias: Array | None, out: Array) -> Launches:
        if call.transpose_a and depth:
            stored, a = a, scratch((*a.shape[:-2], rows, depth), a.dtype)
            source, target = bits(stored).reshape(-1, depth, rows), bits(a).reshape(-1, rows, depth)
            yield transpose.swapping(source, target)
        if a.size < count * rows * depth:
            stored, a = a, scratch((*batches, rows, depth), a.dtype)
            yield copying(stored, a)
        yield from product(a, b, bias, out)

    return step


class BatchMatmul(Operation, name="BATCH_MATMUL"):
    """Multiplies two stacks of matrices, pair by pair.

    The last two dimensions are the matrices. In NNAPI the others must be equal, at ranks 2 to 4;
    outside it they broadcast. (NNAPI's CPU code does not check them, but its header asks for it.)

    Floats are summed in float32; float16 is widened first and rounded once. `TENSOR_INT32` wraps.
    Quantized results are as in CONV_2D, with the rule for `batch_matmul`. The delegate declines a
    `b` whose zero point is not 0. An int16 `a` has an int64 sum. With dynamic range, each row of
    `a` has its own range.
    """

    a = Tensor("T", "`[..., rows, depth]`, unless transposed.", nnapi_rank=4)
    b = Tensor("W", "`[..., depth, columns]`, unless transposed.", nnapi_rank=4)
    transpose_a = Bool(
        "Whether the last two dimensions of `a` are swapped (NNAPI's adj_x).",
        transposes={"a": (1, 0)},
    )
    transpose_b = Bool(
        "Whether the last two dimensions of `b` are swapped (NNAPI's adj_y).",
        transposes={"b": (1, 0)},
    )
    asymmetric = Bool(_ASYMMETRIC_DOC, default=False, since=None)
    bias = OptionalTensor(F32, "Added to each row; only for float32.", rank=1, since=None)
    activation = Choice(Activation, ACTIVATION_DOC, default=Activation.NONE, since=None)
    output = Output("T", "`[..., rows, columns]`.")

    types = (
        *(Row(T=x, W=x, level=6, prepare=_prepare_batch_matmul) for x in (F32, I32, QS8)),
        Row(T=F16, W=F16, level=6, prepare=via_float32(_prepare_batch_matmul)),
        Row(T=SYMM16, W=(SYMM16, QS8), level=None, prepare=_prepare_batch_matmul),
        Row(T=F32, W=SIGNED_8, level=None, prepare=_prepare_batch_matmul),
    )
    forms = ("a b transpose_a transpose_b [asymmetric [bias activation]]",)
    profile_fields = ("batch_matmul", *DYNAMIC_FIELDS)
    error = SumOfProducts()
    weighted = Weighted("a", "b", "bias", stacked=True)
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

    @rule
    def quantization_fits(self) -> None:
        require_symmetric("b", self.a, self.b)
        if self.b.channel_scales:
            axis = self.columns_axis
            require_equal("b", "channel_dim", self.b.channel_dim, axis, "that of its columns")

    @rule
    def only_floats_are_finished(self) -> None:
        are_floats = self.a.type is F32 and self.b.type is F32
        require(are_floats or not self.activation, "activation", "must be 0 unless all is float32")
        if self.bias:
            require(are_floats, "bias", "must be omitted unless all is float32")
            require_rank("b", self.b, 2)
            columns = self.b.shape[self.columns_axis]
            require_equal("bias", "length", self.bias.shape[0], columns, "the columns of `b`")

    @nnapi_rule
    def batches_are_equal(self) -> None:
        batches = self.b.shape[:-2], self.a.shape[:-2]
        require_equal("b", "the leading dimensions", *batches, "those of `a`")

    @rule
    def batches_broadcast(self) -> None:
        self._batches()

    def takes_quantized_weights(self, weights: Operand) -> bool:
        return can_dequantize(weights, self.columns_axis)

    def fusion(self, members: Iterator[Member]) -> Fusion | None:
        return fuse_attention(members)

    @property
    def columns_axis(self) -> int:
        return self.b.rank - (2 if self.transpose_b else 1)

    def _batches(self) -> Shape:
        return broadcast_shape(self.a.shape[:-2], self.b.shape[:-2], "b", "`a`")

    def shapes(self) -> list[Shape]:
        rows = self.a.shape[-1 if self.transpose_a else -2]
        columns = self.b.shape[-2 if self.transpose_b else -1]
        return [(*self._batches(), rows, columns)]
