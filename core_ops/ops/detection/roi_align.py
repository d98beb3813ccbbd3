"""ROI_ALIGN."""

import numpy as np

from core_ops.blocks.float16 import via_float32
from core_ops.blocks.layout import via_nhwc
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.conversion import dequantize
from core_ops.kernels.detection import roi_align
from core_ops.kernels.jit import Kernel, in_python
from core_ops.model import Array, is_known
from core_ops.model.types import F16, F32, FLOAT16, FLOAT32, I32, QS8, QU8, QU16
from core_ops.ops.detection.box_checks import check_batch_index, check_boxes, check_corners
from core_ops.ops.detection.boxes import RoiOperation
from core_ops.schema import (
    Compound,
    Example,
    Int,
    Launches,
    Output,
    Prepare,
    Row,
    Step,
    nnapi_rule,
    require,
    require_elements,
    rule,
    sample,
)

_MOST_SAMPLES = 2**28  # in one call: seconds of work
_CHANNELS_A_SAMPLE = 64  # a deeper sample counts once for each this many


def _lay_grids(
    call: "RoiAlign",
    precision: type,
    boxes: Array,
    batch_index: Array,
    grids: Array,
    factors: Array,
) -> None:
    """Checks the boxes, and places each one's bins and samples. Pairs are (x, y)."""
    image = call.image
    real = dequantize(boxes, call.boxes) if call.boxes.type.is_quantized else boxes
    check_batch_index(batch_index, image.batches)
    check_corners("boxes", real)
    with np.errstate(all="ignore"):
        strides = np.array([call.width_stride, call.height_stride], np.float32)
        corners: Array = real.astype(precision).reshape(-1, 2, 2) * (1 / strides).astype(precision)
        extent: Array = np.array([image.width, image.height]).astype(precision)
        start, end = corners[:, 0], corners[:, 1]
        is_inside = (real[:, :2] >= 0) & (start <= extent) & (end <= extent) & np.isfinite(end)
        requirement = f"over the strides it must lie within the {image.width} × {image.height} map"
        check_boxes("boxes", real, is_inside[:, 0] & is_inside[:, 1], requirement)
        bins: Array = np.array([call.output_width, call.output_height]).astype(precision)
        bin_size = np.maximum(end - start, 1) / bins
        ratios = np.array([call.width_sampling_ratio, call.height_sampling_ratio])
        factors[:, :2] = np.where(ratios > 0, ratios, np.ceil(bin_size.astype(np.float64)))
        grids[:, 0], grids[:, 1] = start, bin_size
        grids[:, 2] = bin_size / factors[:, :2].astype(precision)
    samples = factors[:, 0].astype(np.float64) * factors[:, 1]
    call.limit_samples(float(samples.sum()))
    if call.input.type.is_quantized:
        factors[:, 2], factors[:, 3] = _multipliers(call, samples)


def _multipliers(call: "RoiAlign", samples: Array) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        gain = np.float32(call.input.scale) * roi_align.WEIGHT_SCALE / np.float32(call.output.scale)
        real = gain / samples.astype(np.float32)
    least = call.input.scale / 255 / max(samples.min(), 1)
    cause = f"has scale {call.output.scale:.9g}; it must be above {least:.9g}"
    require((real < 1).all(), "output", f"{cause}, the input's ÷ 255 ÷ the samples in a bin")
    fraction, shift = np.frexp(real)
    return fraction * np.float32(2**31), shift  # a float32 fraction needs no rounding


def _aligning(kernel: Kernel, precision: type) -> Prepare:
    def prepare(call: "RoiAlign") -> Step:
        quantization = call.input.zero_point, call.output.zero_point, *call.output.type.range
        total = np.int32 if call.input.type.is_quantized else np.float32

        def step(x: Array, boxes: Array, batch_index: Array, out: Array) -> Launches:
            grids = scratch((len(boxes), 3, 2), np.float32)
            factors = scratch((len(boxes), 4), np.int64)
            sums = scratch(call.image.depth + roi_align.WIDTH, total)
            yield in_python(_lay_grids, call, precision, boxes, batch_index, grids, factors)
            yield kernel.on(x, batch_index, grids, factors, quantization, sums, out)

        return step

    return prepare


_FLOATS = via_nhwc(_aligning(roi_align.align_floats, np.float32))
_HALVES = via_nhwc(via_float32(_aligning(roi_align.align_widened_halves, np.float16)))
_QUANTIZED = via_nhwc(_aligning(roi_align.align_quantized, np.float32))


class RoiAlign(RoiOperation, name="ROI_ALIGN"):
    """Resamples each box of a feature map to a fixed grid, averaging bilinear samples.

    A box is multiplied by 1 ÷ stride, widened to one cell if it is smaller, and cut into equal
    bins. Each bin holds the mean of evenly spaced samples. A sample at or past the last row or
    column takes that one's values. Every step rounds to float32, or for float16 to float16.

    For quantized maps the four weights of a sample are rounded to 255ths, and a bin's sum is
    taken in int32 (it wraps past 33,000 samples) and rescaled with two roundings. The output may
    have any quantization for which input scale ÷ 255 ÷ output scale ÷ samples is below 1.

    There may be no boxes. A box must have 0 ≤ x1 ≤ x2 and 0 ≤ y1 ≤ y2 and lie within the map, and
    its batch index must name an image. A call may take 2²⁸ samples in all, each counting once for
    every 64 channels; NNAPI has no such limit. All profiles give the same result.
    """

    height_sampling_ratio = Int(
        "Rows of samples in a bin; 0 for its height, rounded up.", minimum=0
    )
    width_sampling_ratio = Int("Columns of samples; 0 for the bin's width, rounded up.", minimum=0)
    output = Output("T", "[B, output_height, output_width, C], or that as NCHW.")

    forms = (
        "input boxes batch_index output_height output_width height_stride width_stride"
        " height_sampling_ratio width_sampling_ratio nchw",
    )
    nnapi_empty = True
    types = (
        Row(T=F32, B=F32, S=FLOAT32, level=3, prepare=_FLOATS),
        Row(T=F16, B=F16, S=FLOAT16, level=3, prepare=_HALVES),
        Row(T=QU8, B=QU16, S=FLOAT32, level=3, prepare=_QUANTIZED),
        Row(T=QS8, B=QU16, S=FLOAT32, level=4, prepare=_QUANTIZED),
    )
    error = Compound(steps=2)
    example = Example(
        {
            "input": sample(F32, np.arange(16).reshape(1, 4, 4, 1)),
            "boxes": sample(F32, [[0, 0, 6, 6]]),
            "batch_index": sample(I32, [0]),
            "output_height": 2,
            "output_width": 2,
            "height_stride": 2.0,
            "width_stride": 2.0,
            "height_sampling_ratio": 2,
            "width_sampling_ratio": 2,
            "nchw": False,
        }
    )

    @nnapi_rule
    def only_boxes_may_be_empty(self) -> None:
        require_elements("input", self.input)

    @rule
    def scales_are_usable(self) -> None:
        """With a sampling ratio of 0 it depends on the boxes, and is checked as the call runs."""
        samples = self.height_sampling_ratio * self.width_sampling_ratio
        sizes = samples, self.boxes.shape[0], self.image.depth
        if self.input.type.is_quantized and is_known(sizes) and all(sizes):
            _multipliers(self, np.array([samples], np.float64))

    def limit_samples(self, in_a_bin_of_each_box: float) -> None:
        groups = -(-self.image.depth // _CHANNELS_A_SAMPLE)
        allowed = _MOST_SAMPLES // groups
        samples = in_a_bin_of_each_box * self.output_height * self.output_width
        require(
            samples <= allowed,
            "height_sampling_ratio",
            f"and `width_sampling_ratio` call for {samples:,.0f} samples in all; at a depth of"
            f" {self.image.depth} there may be {allowed:,}",
        )
