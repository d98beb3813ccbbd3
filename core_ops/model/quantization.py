"""What stored integers stand for: `(element - zero point) * scale`."""

import zlib
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from core_ops.model.storage import Array


class Scheme(Enum):
    """What a type has a scale for, and whether it has zero points."""

    NONE = None, False
    SYMMETRIC = "tensor", False
    ASYMMETRIC = "tensor", True
    PER_CHANNEL = "channel", False
    ASYMMETRIC_PER_CHANNEL = "channel", True
    ASYMMETRIC_PER_BLOCK = "block", True

    def __init__(self, per: str | None, has_zero_points: bool) -> None:
        self.per, self.has_zero_points = per, has_zero_points


class Quantization(NamedTuple):
    """One scale and zero point for the whole tensor. `PerAxis` has many."""

    scale: float = 0.0
    zero_point: int = 0
    channel_scales: tuple[float, ...] = ()
    channel_dim: int = 0


UNQUANTIZED = Quantization()


class PerAxis(Quantization):
    """Scales along dimension `dim`, from `per_channel` or `per_block`. It cannot be changed.

    It is equal only to one whose arrays and blocks are equal too.
    """

    scales: Array  # float32
    zero_points: Array | None  # one for each scale; None if all are 0
    dim: int
    block_size: int | None  # None for a scale for each channel

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if tuple.__eq__(self, other) is not True:
            return False
        if not isinstance(other, PerAxis):
            return self.zero_points is None and self.block_size is None
        return (
            (self.dim, self.block_size) == (other.dim, other.block_size)
            and _same(self.scales, other.scales)
            and _same(self.zero_points, other.zero_points)
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return tuple.__hash__(self) ^ (zlib.crc32(self.scales.data) if self.block_size else 0)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a quantization cannot be changed; make another")

    def __repr__(self) -> str:
        each = "channel" if self.block_size is None else f"block of {self.block_size}"
        return f"{self.scales.size} scales, one for each {each} along dimension {self.dim}"


def per_channel(scales: ArrayLike, dim: int, zero_points: ArrayLike | None = None) -> PerAxis:
    """A scale for each position along dimension `dim`."""
    fields = Quantization(0.0, 0, tuple(np.ravel(scales).tolist()), dim)
    return _per_axis(fields, scales, zero_points, dim, None)


def per_block(
    scales: ArrayLike, size: int, dim: int, zero_points: ArrayLike | None = None
) -> PerAxis:
    """A scale for each `size` neighbours along dimension `dim`; the last block may be shorter.

    `scales` has the tensor's shape, but for the number of blocks in that dimension.
    """
    return _per_axis(UNQUANTIZED, scales, zero_points, dim, size)


def revised(old: Quantization, **changes: Any) -> Quantization:
    """With other values for some of `Quantization`'s fields. Nothing is checked."""
    changes = {name: new for name, new in changes.items() if new is not getattr(old, name)}
    if not changes:
        return old
    if "channel_scales" in changes:
        changes["channel_scales"] = tuple(changes["channel_scales"])
    fields = Quantization(*old)._replace(**changes)
    if isinstance(old, PerAxis) and old.block_size is not None:
        return _per_axis(fields, old.scales, old.zero_points, old.dim, old.block_size)
    if not fields.channel_scales:
        return fields
    zero_points = old.zero_points if isinstance(old, PerAxis) else None
    return _per_axis(fields, fields.channel_scales, zero_points, fields.channel_dim, None)


def _per_axis(
    fields: Quantization,
    scales: ArrayLike,
    zero_points: ArrayLike | None,
    dim: int,
    block_size: int | None,
) -> PerAxis:
    made = PerAxis(*fields)
    with np.errstate(over="ignore"):
        scales = read_only_copy(np.asarray(scales, np.float32))
    if zero_points is not None:
        zero_points = read_only_copy(np.asarray(zero_points)) if np.any(zero_points) else None
    vars(made).update(scales=scales, zero_points=zero_points, dim=dim, block_size=block_size)
    return made


def read_only_copy(array: Array) -> Array:
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy


def _same(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(first, second)
