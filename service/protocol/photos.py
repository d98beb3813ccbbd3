"""A photo as a tensor."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from core_ops.errors import Invalid, Malformed, OpserveError, TooLarge
from core_ops.model import UNKNOWN, Array, Operand
from core_ops.model.limits import check_bytes

if TYPE_CHECKING:
    from PIL.Image import Image as Photo

SUFFIXES = ".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm"
DEFAULT_RANGE = 0.0, 1.0

_CHANNELS = {1: "L", 3: "RGB", 4: "RGBA"}


class Layout(NamedTuple):
    """How a tensor holds a photo. A size of 0 is one that the model leaves open."""

    height: int
    width: int
    channels: int
    is_planar: bool  # the channels come first


def open_photo(source: Path | BinaryIO, formats: list[str] | None = None) -> "Photo":
    """Only its header is read."""
    from PIL import Image

    return Image.open(source, formats=formats)


@contextmanager
def upload(stream: BinaryIO, max_pixels: int) -> Iterator["Photo"]:
    """A client's JPEG or PNG. Whatever is wrong with it while the block decodes it is a refusal."""
    too_large = TooLarge(f"the photo has more than {max_pixels:,} pixels, the limit; scale it down")
    try:
        with warnings.catch_warnings(action="ignore"), open_photo(stream, ["JPEG", "PNG"]) as photo:
            if photo.width * photo.height > max_pixels:
                raise too_large
            check_bytes(16 * photo.width * photo.height, "the photo")  # turned, and converted
            yield photo
    except (OpserveError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise all kinds
        if type(error).__name__ == "DecompressionBombError":
            raise too_large from None
        raise Malformed("the photo is not a JPEG or PNG, or is damaged or cut short") from None


def as_tensor(
    photo: "Photo",
    wanted: Operand,
    span: tuple[float, float] | None,
    normalization: Mapping[str, Sequence[float]] | None = None,
    side: int = 0,
) -> Array:
    """The whole photo, resized bilinearly to the wanted shape. An open size is `side`, or its own.

    `span` is what black and white become. Without it, the model's `normalization` holds, but for
    uint8. Without either, integers take the pixels (less 128 for int8) and floats 0 to 1.
    """
    height, width, channels, is_planar = layout(wanted)
    height, width = height or side, width or side
    check_bytes(20 * channels * (height or photo.height) * (width or photo.width), "the photo")
    pixels = _pixels(photo, height, width, _CHANNELS[channels])
    values = _scaled(pixels.reshape(*pixels.shape[:2], channels), wanted, span, normalization)
    values = values.transpose(2, 0, 1) if is_planar else values
    return values[None] if wanted.shape is UNKNOWN or wanted.rank == 4 else values


def default_range(
    wanted: Operand, channels: int, normalization: Mapping[str, Sequence[float]] | None
) -> tuple[float, float]:
    """The real numbers that black and white become when no `span` is given."""
    ends = np.array([[0] * channels, [255] * channels], np.uint8)
    stored = _scaled(ends, wanted, None, normalization).astype(float)
    real = (stored - wanted.zero_point) * (wanted.scale or 1)
    return float(real[0].min()), float(real[1].max())


def range_source(wanted: Operand, normalization: Mapping[str, Sequence[float]] | None) -> str:
    """What the default range rests on. Only an input of 8 bits is known to hold pixels."""
    if normalization:
        return "metadata"
    return "type" if wanted.type.dtype.itemsize == 1 else "guess"


def _scaled(
    pixels: Array,
    wanted: Operand,
    span: tuple[float, float] | None,
    normalization: Mapping[str, Sequence[float]] | None,
) -> Array:
    type, real = wanted.type, pixels
    # As in TFLite's Task Library, a uint8 input has its normalization in its scale.
    if (
        span is None
        and normalization
        and (type.is_float or wanted.scale)
        and type.dtype != np.uint8
    ):
        mean, std = normalization["mean"], normalization["std"]
        if not {len(mean), len(std)} <= {1, pixels.shape[-1]}:
            cause = f"the model's metadata normalizes {max(len(mean), len(std))} channels"
            raise Invalid(f"{cause}, and its input has {pixels.shape[-1]}; give --range")
        real = (pixels - np.array(mean)) / std
    elif span or type.is_float:
        low, high = span or DEFAULT_RANGE
        real = pixels * ((high - low) / 255) + low
    else:
        return pixels.astype(np.int16) - 128 if type.dtype == np.int8 else pixels
    if type.is_float:
        return real
    stored: Array = np.rint(real / (wanted.scale or 1)) + wanted.zero_point
    return stored.clip(*type.range)


def likely_layout(wanted: Operand) -> Layout | None:
    """Only for a tensor that looks meant for a photo, as audio and sequences do not."""
    with suppress(Invalid):
        found = layout(wanted)
        if wanted.shape is UNKNOWN or (found.height == 1) != (found.width == 1):
            return None
        is_sequence = wanted.rank == 3 and found.channels == 1 and found.height != found.width
        return None if is_sequence else found
    return None


def layout(wanted: Operand) -> Layout:
    if wanted.shape is UNKNOWN:
        return Layout(0, 0, 3, False)
    shape = [0 if size is UNKNOWN else size for size in wanted.shape]
    if len(shape) == 3 or (len(shape) == 4 and shape[0] <= 1):
        first, second, third = shape[-3:]
        # A gray image of any size, [1, 1, ?, ?], is likelier than a colour one that is 1 high.
        if (
            first in _CHANNELS
            and third not in _CHANNELS
            and (third or len(shape) == 4 or first > 1)
        ):
            return Layout(second, third, first, True)
        if (third or 3) in _CHANNELS:
            return Layout(first, second, third or 3, False)
    raise Invalid(f"a photo cannot become {wanted}; it needs a shape such as [1, height, width, 3]")


def _pixels(photo: "Photo", height: int, width: int, mode: str) -> Array:
    from PIL import Image, ImageOps

    photo = ImageOps.exif_transpose(photo)
    if photo.mode.startswith("I"):  # Pillow would clip 16-bit gray, not scale it
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    size = width or photo.width, height or photo.height
    return np.asarray(photo.convert(mode).resize(size, Image.Resampling.BILINEAR))
