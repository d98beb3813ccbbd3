"""ROI_POOLING."""

import math
from collections.abc import Sequence

import numpy as np

from core_ops.blocks.layout import to_nchw
from core_ops.blocks.memory import front, scratch
from core_ops.blocks.steps import copying, storage
from core_ops.errors import Invalid
from core_ops.kernels.detection import roi_pooling
from core_ops.kernels.jit import Launch, in_python
from core_ops.kernels.vector.streaming import WORTH_STREAMING
from core_ops.model import Array
from core_ops.model.types import F16, F32, FLOAT16, FLOAT32, I32, QS8, QU8, QU16
from core_ops.ops.detection.boxes import BOX_SCALE, RoiOperation
from core_ops.schema import Compound, Example, Launches, Output, Row, Step, sample

_CACHED_BYTES = 64 * 1024
_WORTH_ORDERING = 2**20  # bytes of a map, which then does not stay in cache
_CHANNELS = 128  # as many as the kernel takes at once, at most
_MOST_PARTS = 256
_WORTH_SHARING = 4  # bins for each pixel


def _find_bins(
    call: "RoiPooling", boxes: Array, images: Array, corners: Array, *bins: Array
) -> None:
    image, is_half = call.image, call.input.type is F16
    if images.min() < 0 or images.max() >= image.batches:
        box = int(np.argmax((images < 0) | (images >= image.batches)))
        cause = f"of box {box} is out of range; it must lie from 0 to {image.batches - 1}"
        raise Invalid(f"`batch_index` {cause}", operand="batch_index", rule="R6")
    with np.errstate(all="ignore"):
        corners[...] = boxes
        if call.boxes.type.is_quantized:
            corners *= BOX_SCALE
        sides = (call.width_stride, image.width), (call.height_stride, image.height)
        for axis, (stride, size) in enumerate(sides):
            scale = float((1 / np.float32(stride)).astype(np.float16 if is_half else np.float32))
            box = roi_pooling.find_bins(corners, axis, scale, size, is_half, bins[axis])
            if box >= 0:
                raise _bad_box(box, "xy"[axis], corners[box, axis::2], size, stride)


def _bad_box(box: int, axis: str, ends: Array, size: int, stride: float) -> Invalid:
    if not (ends >= 0).all():
        rule, cause = "R7", f"has an {axis} that is negative or NaN; each must be 0 or more"
    elif ends[0] > ends[1]:
        rule, cause = "R9", f"has {axis}1 beyond {axis}2; the order is x1, y1, x2, y2"
    else:
        side = "width" if axis == "x" else "height"
        rule = "R8"
        cause = (
            f"leaves the map: {axis} × (1 ÷ {stride:g}), once rounded, must be finite and at"
            f" most the map's {side}, {size}"
        )
    return Invalid(f"`boxes`: box {box} {cause}", operand="boxes", rule=rule)


def _find_order(images: Array, rows: Array, columns: Array, height: int, order: Array) -> None:
    """Boxes that follow each other overlap: left to right, in each quarter of an image's rows."""
    y, x = (bins[:, bins.shape[1] // 2, 0] for bins in (rows, columns))
    order[...] = np.lexsort((x, y // math.ceil(height / 4), images))


def _find_squares(x: Array, squares: Array, side: Array) -> None:
    """The maximum of every 2×2 pixels, which overlapping bins share, and the side to step by.

    With a NaN or a −0, a maximum depends on the order of its elements, so none is shared.
    """
    order_matters = np.isnan(x.max()) or x.view(np.int32).min() == I32.range[0]
    side[0] = 1 if order_matters else 2
    if not order_matters:
        roi_pooling.square_maxima(x, squares)


class _Pooler:
    """Pools NHWC maps of up to that size with the same bins."""

    def __init__(self, call: "RoiPooling", bins: Sequence[Array], size: int, shares: bool) -> None:
        self._call, self._bins = call, bins
        self._squares = scratch(size, np.float32) if shares else None
        self._side = scratch(1, np.int32) if shares else np.ones(1, np.int32)

    def take(self, x: Array) -> Launches:
        """Makes `x` the map that `pool` reads."""
        self._maps = x, x
        if self._squares is not None:
            self._maps = x, front(self._squares, *x.shape)
            yield in_python(_find_squares, *self._maps, self._side)

    def pool(self, boxes: slice, order: Array, out: Array) -> Launch:
        kernel, empty = roi_pooling.POOL[out.dtype.type], self._call.input.zero_point
        arrays = *map(storage, self._maps), self._side, *(x[boxes] for x in self._bins)
        return kernel.over(len(out), out.nbytes / 4, *arrays, order, empty, storage(out))


def _pool_nchw(call: "RoiPooling", x: Array, bins: Sequence[Array], out: Array) -> Launches:
    """A few boxes at a time are pooled and transposed while they are in cache.

    To share maxima, it goes by blocks of channels, which with their squares are no larger than `x`.
    """
    depth, area = call.image.depth, call.output_height * call.output_width
    shares = _shares_maxima(call) and depth >= 2 * _CHANNELS
    block = _CHANNELS * max(depth // (4 * _CHANNELS), 1) if shares else depth
    box_size = block * area
    count = max(_CACHED_BYTES // (box_size * out.itemsize), len(out) // _MOST_PARTS, 1)
    pixels = scratch(x[:, :block].size, x.dtype)
    pooled, planes = scratch((2, min(count, len(out)) * box_size), x.dtype)
    pooler = _Pooler(call, bins, pixels.size, shares)
    rows, streams = _byte_rows(out), out.nbytes >= WORTH_STREAMING
    for first in range(0, depth, block):
        channels = x[:, first : first + block].transpose(0, 2, 3, 1)
        nhwc = front(pixels, *channels.shape)
        yield copying(channels, nhwc)
        yield from pooler.take(nhwc)
        for start in range(0, len(out), count):
            part = slice(start, start + count)
            nchw = front(planes, *out[part, first : first + block].shape)
            result = front(pooled, *nchw.transpose(0, 2, 3, 1).shape)
            yield pooler.pool(part, np.arange(len(result)), result)
            yield to_nchw(result, nchw)
            column = first * area * out.itemsize
            yield roi_pooling.place_rows.on(_byte_rows(nchw), column, streams, rows[part])


def _byte_rows(array: Array) -> Array:
    return array.reshape(len(array), -1).view(np.uint8)


def _shares_maxima(call: "RoiPooling") -> bool:
    return call.input.type is F32 and call.output.size >= _WORTH_SHARING * call.input.size


def _prepare(call: "RoiPooling") -> Step:
    def step(x: Array, boxes: Array, images: Array, out: Array) -> Launches:
        columns = scratch((len(boxes), call.output_width, 2), np.int32)
        rows = scratch((len(boxes), call.output_height, 2), np.int32)
        corners = scratch(boxes.shape, np.float32)
        yield in_python(_find_bins, call, boxes, images, corners, columns, rows)
        if call.nchw:
            yield from _pool_nchw(call, x, (images, rows, columns), out)
            return
        pooler = _Pooler(call, (images, rows, columns), x.size, _shares_maxima(call))
        yield from pooler.take(x)
        if x.nbytes > _WORTH_ORDERING:
            order = scratch(len(boxes), np.intp)
            yield in_python(_find_order, images, rows, columns, call.image.height, order)
        else:
            order = np.arange(len(boxes))
        yield pooler.pool(slice(None), order, out)

    return step


class RoiPooling(RoiOperation, name="ROI_POOLING"):
    """Max-pools each box of a feature map to a fixed grid.

    Boxes are computed in float16 for a float16 map, and otherwise in float32, each step rounded.
    Along x (y is alike): both corners are multiplied by 1 ÷ stride and rounded half away from zero
    to columns a and b, both included. With step = (b − a + 1) ÷ `output_width`, bin j covers the
    columns from floor(step × j + a) up to ceil(step × (j + 1) + a), capped at the map's width.

    A bin's result starts as its first element, and a later one replaces it only if strictly
    greater: so a NaN counts only when it comes first. An empty bin gives 0, or the zero point.

    Each corner must be 0 or more and on the map once scaled, with x1 ≤ x2 and y1 ≤ y2; one bad box
    refuses the call. Quantized boxes have scale 0.125 and zero point 0.
    """

    output = Output(
        "T", "[B, height, width, C], or [B, C, height, width].", like="input", rule="R10"
    )
    types = (
        Row(T=F32, B=F32, S=FLOAT32, level=3, prepare=_prepare),
        Row(T=F16, B=F16, S=FLOAT16, level=3, prepare=_prepare),
        Row(T=QU8, B=QU16, S=FLOAT32, level=3, prepare=_prepare),
        Row(T=QS8, B=QU16, S=FLOAT32, level=4, prepare=_prepare),
    )
    error = Compound()
    example = Example(
        {
            "input": sample(F32, (np.arange(36) * 7 % 36).reshape(1, 6, 6, 1)),
            "boxes": sample(F32, [[0, 0, 6, 6], [4, 2, 10, 10]]),
            "batch_index": sample(I32, [0, 0]),
            "output_height": 2,
            "output_width": 2,
            "height_stride": 2.0,
            "width_stride": 2.0,
            "nchw": False,
        }
    )
