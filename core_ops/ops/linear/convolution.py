"""Convolutions over images."""

from typing import ClassVar

import numpy as np

from core_ops.blocks.layout import nchw_flag, via_nhwc
from core_ops.blocks.linear.lowering import Convolution, DynamicRange, FilterView
from core_ops.blocks.window import EXPLICIT, IMPLICIT, Windowed
from core_ops.kernels.linear import dynamic
from core_ops.model import Array, Operand, Shape
from core_ops.model.types import F32, QU8
from core_ops.ops.linear.fusion import Layer
from core_ops.ops.linear.weighted import (
    BIAS_DOC,
    DYNAMIC_FIELDS,
    can_dequantize,
    convolution_range,
    is_dynamic,
    level_for_scales,
    require_bias_scale,
    require_channels,
    require_groups,
    require_symmetric,
    require_taps,
    rounded_layer,
    rounding_profile,
    weighted_convolution,
    weighted_rows,
)
from core_ops.profiles import Profile, rules
from core_ops.profiles.rules import Rounding
from core_ops.schema import (
    Example,
    Int,
    Output,
    Step,
    SumOfProducts,
    Tensor,
    Weighted,
    nnapi_rule,
    require_elements,
    require_equal,
    rule,
    sample,
)

_IMAGE = sample(F32, [[[[1, 0], [2, 1], [3, 0]], [[4, 1], [5, 0], [6, 1]]]])
_VALID = {"padding": 2, "stride_width": 1, "stride_height": 1}
_DILATION = "activation [nchw [dilation_width dilation_height]]"


class _Filtered(Windowed, Layer):
    filter = Tensor("W", "`[output channels, height, width, depth]`.", rank=4)
    bias = Tensor("B", BIAS_DOC.format("filter"), rank=1)
    output = Output("T", "The filtered images, in the input's layout.")

    channel_axis: ClassVar[int] = 0  # of the filter
    error = SumOfProducts()
    weighted = Weighted("input", "filter", "bias")

    def window(self) -> tuple[int, int]:
        return self.filter.shape[1], self.filter.shape[2]

    @nnapi_rule
    def filter_has_elements(self) -> None:
        require_elements("filter", self.filter)

    @rule
    def filter_and_bias_agree(self) -> None:
        require_taps(self.filter)
        require_channels("filter", self.filter, self.channel_axis, self.bias)
        require_symmetric("filter", self.input, self.filter)

    @nnapi_rule
    def scales_agree(self) -> None:
        require_bias_scale("filter", self.input, self.filter, self.bias)

    def shapes(self) -> list[Shape]:
        self.require_padding_within_window()
        return [self.output_shape(self.filter.shape[self.channel_axis])]

    def is_plain(self) -> bool:
        return not self.nchw and super().is_plain()

    def takes_quantized_weights(self, weights: Operand) -> bool:
        return weights.shape[3] > 1 and self.channel_axis == 0 and can_dequantize(weights, 0)

    def rules_profile(self) -> Profile:
        return rounding_profile(self, self.filter.type.storage.is_packed)

    def dynamic_range(self) -> DynamicRange:
        return convolution_range(self.rules_profile(), asymmetric=True, per_pixel=False)

    def grouped(
        self, groups: int, rounding: Rounding, view: FilterView = np.asarray
    ) -> Convolution:
        rows, columns = self.window_axes()
        channels = self.filter.shape[self.channel_axis]
        shapes = {"image": self.image, "rows": rows, "columns": columns, "channels": channels}
        how = self.dynamic_range() if is_dynamic(self) else None
        return weighted_convolution(
            self, self.filter, rounding, view, groups=groups, dynamic=how, **shapes
        )


@via_nhwc
def _prepare(call: _Filtered) -> Step:
    return rounded_layer(call.lowered())


class _Dilated(_Filtered):
    dilation_width = Int("Columns from one tap to the next.", minimum=1, default=1, since=3)
    dilation_height = Int("Rows from one tap to the next.", minimum=1, default=1, since=3)

    types = weighted_rows(_prepare, level=1)
    nnapi_empty = True

    def dilations(self) -> tuple[int, int]:
        return self.dilation_height, self.dilation_width

    def extra_level(self) -> int:
        # NNAPI's validation reads the input's scale where its header says the output's.
        return level_for_scales(self.input, self.filter, self.input.scale)


class Conv2d(_Dilated, name="CONV_2D"):
    """Convolves images with filters that span all of their channels.

    Each result is the bias plus the sum of input × filter over a window, in which padding counts
    as zero. The padding on each side must be less than the dilated filter's extent, and the filter
    must fit into the padded image. In NNAPI, only the number of batches may be 0.

    Floats are summed in float32, with fused multiply-adds where the CPU has them; float16 is
    widened first and rounded once. The rule for `clamp` says whether a result can be infinite.
    Whether an infinite weight over padding gives NaN is not specified.

    A float 3×3 filter without stride or dilation takes Winograd's algorithm F(2×2, 3×3) if there
    are at least 16 input channels, 24 output channels, and 6 rows and 6 columns of results. A
    result still comes from its own window alone, but its rounding error follows the window's
    largest pixel, whatever that one's weight. One that is not finite, or whose parts cancel to less
    than 2⁻¹⁴ of their magnitudes, is summed directly.

    Quantized elements have their zero points subtracted, and are summed with the bias in an int32
    that wraps. The sum is multiplied by input scale × filter scale ÷ output scale, offset by the
    output's zero point and clamped. The rule for `convolution` rounds that product. The rules that
    round twice hold the multiplier as Q0.31 and a shift, and divide the scales in float64. If it is
    1 or more the sum is first shifted left, which wraps.

    NNAPI wants the bias's scale within a millionth of input scale × filter scale; outside NNAPI it
    is ignored. A `TENSOR_QUANT8_ASYMM` filter with a scale of 1 or more needs feature level 3: that
    is what NNAPI's validation checks, though its header speaks of the output's scale.

    The rest is outside NNAPI. **16x8:** with an int16 input and an int64 bias, the sum is an int64.
    A fixed-point multiplier is then rounded to 15 bits, and the product once, with ties upward.
    An int32 bias rounds as for 8-bit inputs. The delegate declines int16 inputs and 4-bit filters.

    **Dynamic range:** beside a quantized filter, each float image is quantized to 8 bits by its own
    range, by the rule for `dynamic_range`. It asks for a zero point if the filter's scales are not
    all equal. The int32 sum is scaled by the rule for `dynamic_scaling`, and the bias is added.
    NaN or an infinity makes NaN of every result that shares its range.
    """

    forms = tuple(f"input filter bias {padding} {_DILATION}" for padding in (EXPLICIT, IMPLICIT))
    profile_fields = ("convolution", "clamp", *DYNAMIC_FIELDS)
    example = Example(
        {
            "input": _IMAGE,
            "filter": sample(F32, [[[[1, 0], [0, 2]], [[0, 0], [-1, 1]]]]),
            "bias": sample(F32, [0.5]),
            **_VALID,
            "activation": 0,
        }
    )

    @rule
    def filter_spans_the_depth(self) -> None:
        require_equal("filter", "depth", self.filter.shape[3], self.image.depth, "that of `input`")

    def dynamic_range(self) -> DynamicRange:
        profile, (channels, *_, depth) = self.rules_profile(), self.filter.shape
        is_pointwise = all(axis.taps == axis.stride == 1 for axis in self.window_axes())
        per_pixel = is_pointwise and channels + depth > 2
        return convolution_range(
            profile,
            asymmetric=len(set(self.filter.channel_scales)) > 1,
            per_pixel=per_pixel and profile.dynamic_range is rules.DynamicRange.ASYMMETRIC,
        )

    def lowered(self) -> Convolution:
        return self.grouped(1, self.rules_profile().convolution.of(self.input.type is not QU8))


def _channels_first(filter: Array) -> Array:
    return filter.swapaxes(0, 3)


class DepthwiseConv2d(_Dilated, name="DEPTHWISE_CONV_2D"):
    """Convolves each channel of the images with filters of its own.

    Output channel c reads input channel c ÷ `depth_multiplier`. Padding, limits and arithmetic are
    those of CONV_2D, with the rule for `depthwise_convolution`. With dynamic range, the input
    always has a zero point, and the delegate declines the call.

    Arm's 3×3 kernel takes channels in whole eights, a `depth_multiplier` of 1, no dilation, one
    stride of 1 or 2 for both axes, and an image that is not a single row or column. The padding
    above and to the left is the same, 0 or 1, and no window reaches further out on the other side.
    """

    filter = Tensor("W", "`[1, height, width, output channels]`.", rank=4)
    depth_multiplier = Int("Output channels for each input channel.", minimum=1)

    channel_axis = 3
    forms = tuple(
        f"input filter bias {p} depth_multiplier {_DILATION}" for p in (EXPLICIT, IMPLICIT)
    )
    profile_fields = ("depthwise_convolution", "clamp", *DYNAMIC_FIELDS)
    example = Example(
        {
            "input": _IMAGE,
            "filter": sample(F32, [[[[1, 0], [0, 2]], [[0, 0], [-1, 1]]]]),
            "bias": sample(F32, [0.5, 0]),
            **_VALID,
            "depth_multiplier": 1,
            "activation": 0,
        }
    )

    @rule
    def filter_has_every_channel(self) -> None:
        require_equal("filter", "a first dimension of", self.filter.shape[0], 1)
        channels = self.image.depth * self.depth_multiplier
        why = "the depth of `input` times `depth_multiplier`"
        require_equal("filter", "a last dimension of", self.filter.shape[3], channels, why)

    def dynamic_range(self) -> DynamicRange:
        profile = self.profile.declining()
        how = convolution_range(profile, asymmetric=True, per_pixel=False)
        is_joint = profile.dynamic_scaling is rules.DynamicScaling.FILTER_FIRST
        return how._replace(order=dynamic.JOINT if is_joint else dynamic.FILTER_FIRST)

    def lowered(self) -> Convolution:
        rounding = self.rules_profile().depthwise_convolution.of(self.input.type is not QU8)
        return self.grouped(self.image.depth, rounding, view=_channels_first)


class GroupedConv2d(_Filtered, name="GROUPED_CONV_2D"):
    """Splits the channels into groups, and convolves each group with filters of its own.

    The output channels of group g are the g-th share of the filters, and read the g-th share of the
    input's channels. Padding, limits and arithmetic are those of CONV_2D, with the rule for
    `grouped_convolution`. With dynamic range, the input always has a zero point. NNAPI takes no
    empty input. Dilation is outside NNAPI.
    """

    filter = Tensor("W", "`[output channels, height, width, depth ÷ groups]`.", rank=4)
    groups = Int("The number of groups.", minimum=1)
    nchw = nchw_flag()
    dilation_width = Int("Columns from one tap to the next.", minimum=1, default=1, since=None)
    dilation_height = Int("Rows from one tap to the next.", minimum=1, default=1, since=None)

    types = weighted_rows(_prepare, level=3)
    forms = tuple(
        f"input filter bias {padding} groups activation nchw [dilation_width dilation_height]"
        for padding in (EXPLICIT, IMPLICIT)
    )
    profile_fields = ("grouped_convolution", "clamp", *DYNAMIC_FIELDS)
    example = Example(
        {
            "input": _IMAGE,
            "filter": sample(F32, [[[[1], [0]], [[0], [-1]]], [[[0], [2]], [[0], [1]]]]),
            "bias": sample(F32, [0.5, 0]),
            **_VALID,
            "groups": 2,
            "activation": 0,
            "nchw": False,
        }
    )

    def dilations(self) -> tuple[int, int]:
        return self.dilation_height, self.dilation_width

    @rule
    def groups_share_the_channels(self) -> None:
        require_groups(self.image.depth, self.filter, self.groups)

    def lowered(self) -> Convolution:
        rounding = self.rules_profile().grouped_convolution.of(self.input.type is not QU8)
        return self.grouped(self.groups, rounding)
