"""Changing the height and width of images."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from core_ops.blocks.float_rows import float_rows
from core_ops.blocks.layout import Image, nchw_flag, require_only_batches_empty, via_nhwc
from core_ops.blocks.memory import scratch
from core_ops.blocks.quantization.rescaling import float32_product
from core_ops.blocks.widening import UINT16, UINT32
from core_ops.kernels.image import resize
from core_ops.kernels.jit import Kernel
from core_ops.model import Array, Shape
from core_ops.model.types import BOOL8, F16, F32, FLOAT16, FLOAT32, I32, QS8, QU8, SYMM16
from core_ops.ops.image.sampling import Sampling
from core_ops.profiles import rules
from core_ops.schema import (
    Bool,
    Elementwise,
    Example,
    Float,
    Int,
    Launches,
    Operation,
    Output,
    Row,
    Step,
    SumOfProducts,
    Tensor,
    nnapi_rule,
    require,
    rule,
    sample,
)

_SIZES, _SCALES = "input output_width output_height", "input width_scale height_scale"
_FLAGS = "nchw [align_corners [half_pixel_centers]]"


class _Resize(Operation):
    input = Tensor("T", "Images: `[batches, height, width, depth]`, unless `nchw`.", rank=4)
    output_width = Int("Columns in the output.", minimum=1)
    output_height = Int("Rows in the output.", minimum=1)
    width_scale = Float("The output has floor(width × this) columns.", type="S", since=3)
    height_scale = Float("The output has floor(height × this) rows.", type="S", since=3)
    nchw = nchw_flag(default=False, since=3)
    align_corners = Bool(
        "Whether the centres of the corner pixels coincide.", default=False, since=4
    )
    half_pixel_centers = Bool("Whether pixel i is centred on i + 0.5.", default=False, since=4)
    output = Output("T", "The resized images, in the input's layout.", like="input")

    nnapi_empty = True
    example = Example(
        {
            "input": sample(F32, [[[[1], [2]], [[3], [4]]]]),
            "output_width": 4,
            "output_height": 2,
            "nchw": False,
        }
    )

    @rule
    def flags_agree(self) -> None:
        both = self.align_corners and self.half_pixel_centers
        require(not both, "half_pixel_centers", "is true; with `align_corners` it must be false")

    @nnapi_rule
    def only_batches_are_empty(self) -> None:
        require_only_batches_empty(self.input)

    @rule
    def has_pixels(self) -> None:
        cause = f"has shape {list(self.input.shape)}; there is no pixel to resize"
        require(self.image.height * self.image.width > 0, "input", cause)

    @property
    def image(self) -> Image:
        return Image.of(self.input.shape, self.nchw)

    def shapes(self) -> list[Shape]:
        image, height, width = self.image, self.output_height, self.output_width
        if height is None:
            height = _scaled("height_scale", self.height_scale, image.height)
            width = _scaled("width_scale", self.width_scale, image.width)
        return [image._replace(height=height, width=width).shape(self.nchw)]

    def work(self) -> float:
        return self.output.size

    def samplings(self) -> list[Sampling]:
        """Down the rows and along the columns."""
        sizes = zip(self.image[1:3], Image.of(self.output.shape, self.nchw)[1:3], strict=True)
        return [Sampling(*pair, self.align_corners, self.half_pixel_centers) for pair in sizes]


def _scaled(name: str, scale: float, size: int) -> int:
    product = float32_product(float(size), float(scale))
    cause = (
        f"is {scale:.9g}, which turns {size} into {product:.9g}; that must lie from 1 to 2**31 - 1"
    )
    require(1 <= product < 2**31, name, cause)
    return math.floor(product)


def _prepare_nearest(call: _Resize) -> Step:
    is_plain = not (call.align_corners or call.half_pixel_centers)
    is_short = call.profile.nearest is rules.Nearest.IN_16_BITS
    is_fixed = is_plain and call.input.type.dtype.itemsize == 1 and is_short
    rows, columns = map(
        Sampling.nearest_in_16_bits if is_fixed else Sampling.nearest, call.samplings()
    )

    def step(x: Array, out: Array) -> Launches:
        arguments = x.view(np.uint8), rows, columns, out.view(np.uint8)
        yield resize.nearest.over(len(out) * rows.size, out.nbytes / 8, *arguments)

    return step


def _bilinear(
    call: _Resize, kernel: Kernel, tables: Callable[[Sampling], tuple[Array, Array]], **form: int
) -> Step:
    rows, columns = map(tables, call.samplings())
    settings: tuple[Any, ...] = *rows, *columns, resize.Bytes(**form)
    element = np.uint8 if call.input.type in (QU8, QS8) else call.input.type.dtype

    def step(x: Array, out: Array) -> Launches:
        pitch = (out.shape[2] * out.shape[3] // resize.WIDTH + 2) * resize.WIDTH
        lines = scratch(5 * pitch, rows[1].dtype)
        arguments = x.view(element), *settings, lines, out.view(element)
        yield kernel.over(len(out) * out.shape[1], out.size, *arguments)

    return step


def _prepare_floats(call: _Resize) -> Step:
    return _bilinear(call, resize.bilinear_floats, Sampling.linear)


def _prepare_words(call: _Resize) -> Step:
    return _bilinear(call, resize.bilinear_words, Sampling.linear_in_10_bits)


def _prepare_bytes(call: _Resize) -> Step:
    method, flip = call.profile.bilinear.of(call.input.type is QS8), -call.input.type.range[0]
    if method is rules.Bilinear.IN_11_BITS:
        return _bilinear(call, resize.bilinear_fixed, Sampling.linear_in_11_bits, flip=flip)
    if method is rules.Bilinear.IN_10_BITS:
        tables = Sampling.linear_in_10_bits
        return _bilinear(call, resize.bilinear_fixed, tables, flip=flip, downward=flip)
    if method is rules.Bilinear.FLOAT32_AREAS:
        return _bilinear(call, resize.bilinear_bytes_by_areas, Sampling.linear, flip=flip)
    if method is rules.Bilinear.FUSED_AREAS:
        return _bilinear(call, resize.bilinear_bytes_fused, Sampling.linear_fused, flip=flip)
    return _bilinear(call, resize.bilinear_bytes, Sampling.linear, flip=flip)


class ResizeBilinear(_Resize, name="RESIZE_BILINEAR"):
    """Resizes images by interpolating between the four nearest pixels.

    The size comes as two integers or two scales, width first. Along each axis, output i lies at
    i × s, where s is the input's size over the output's, in float32. With `align_corners` both
    sizes count one less, and with `half_pixel_centers` it lies at (i + 0.5) × s − 0.5. Neighbours
    outside the image are replaced by its edge. Floats are weighted and added in float32.

    With `FLOAT32`, a negative int8 result moves toward zero. NNAPI calls the TensorFlow Lite that
    its Android release ships; early ones do not add the 0.5. 16-bit images always follow
    `IN_10_BITS`.
    """

    forms = (f"{_SIZES} [{_FLAGS}]", f"{_SCALES} [{_FLAGS}]")
    types = (
        *float_rows(via_nhwc(_prepare_floats), level=1, scalars=True),
        Row(T=QU8, S=FLOAT32, level=3, prepare=via_nhwc(_prepare_bytes)),
        Row(T=QS8, S=FLOAT32, level=4, prepare=via_nhwc(_prepare_bytes)),
        Row(T=SYMM16, S=FLOAT32, level=None, prepare=via_nhwc(_prepare_words)),
    )
    profile_fields = ("bilinear",)
    error = SumOfProducts(steps=2)
    keeps_quantization = True


class ResizeNearestNeighbor(_Resize, name="RESIZE_NEAREST_NEIGHBOR"):
    """Resizes images by copying the nearest pixel.

    The size comes as two integers or two scales, width first. Along each axis, output i copies
    input floor(i × s), where s is the input's size over the output's, in float32. With
    `half_pixel_centers` that is floor((i + 0.5) × s). With `align_corners` both sizes count one
    less, and i × s is rounded with ties upward.

    The rule for `nearest` says how an 8-bit image's s is held.
    """

    forms = (f"{_SIZES} {_FLAGS}", f"{_SCALES} {_FLAGS}")
    types = (
        Row(T=(F32, QU8), S=FLOAT32, level=3, prepare=via_nhwc(_prepare_nearest)),
        Row(T=F16, S=FLOAT16, level=3, prepare=via_nhwc(_prepare_nearest)),
        Row(T=QS8, S=FLOAT32, level=4, prepare=via_nhwc(_prepare_nearest)),
        Row(
            T=(SYMM16, I32, BOOL8, UINT16, UINT32),
            S=FLOAT32,
            level=None,
            prepare=via_nhwc(_prepare_nearest),
        ),
    )
    profile_fields = ("nearest",)
    error = Elementwise()
    keeps_quantization = True
