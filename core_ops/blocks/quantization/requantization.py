"""How each `Rounding` turns a sum of products into a quantized result."""

from typing import NamedTuple

import numpy as np

from core_ops.blocks.quantization.conversion import Activation, half_away
from core_ops.kernels.linear import requantize, wide
from core_ops.kernels.linear.requantize import Requantization
from core_ops.model import Array, Operand
from core_ops.model.limits import allocate
from core_ops.profiles.rules import Rounding

_LITERT_LANES = 8  # channels that LiteRT's optimized kernels round at a time
_FLOAT32_FACTOR = Rounding.FLOAT32, Rounding.ONCE_FLOAT32, Rounding.SHORT
_FLOAT32_SCALES = Rounding.TWICE_AWAY_FLOAT32_SCALES, *_FLOAT32_FACTOR
_ONCE = Rounding.ONCE, Rounding.ONCE_FLOAT32
_SATURATING_SHIFT = 10  # takes anything but 0 beyond 8 bits


class _Line(NamedTuple):
    """Steps are the floor of sum × slope + offset, but for ties."""

    slopes: Array  # NaN where they are not
    offsets: Array | float = 0.5


def scale_products(input: Operand, filter: Operand, dtype: type) -> Array:
    """One for each channel of a per-channel filter, and otherwise just one."""
    scales: Array = np.array(filter.channel_scales or [filter.scale], dtype)
    with np.errstate(all="ignore"):
        return np.asarray(scales * scales.dtype.type(input.scale))


def _multipliers(input: Operand, filter: Operand, output: Operand, rounding: Rounding) -> Array:
    is_narrow = rounding in _FLOAT32_SCALES
    products = scale_products(input, filter, np.float32 if is_narrow else np.float64)
    dtype = np.float32 if rounding in _FLOAT32_FACTOR else np.float64
    with np.errstate(all="ignore"):
        quotients = np.divide(products, output.scale, dtype=dtype)
    return np.asarray(np.minimum(quotients, np.finfo(dtype).max))


def _fixed_points(reals: Array) -> tuple[Array, Array]:
    """`fixed_point` of each. A left shift counts modulo 32, as on the originals' processors."""
    fractions, shifts = np.frexp(reals)
    multipliers = half_away(fractions * 2.0**31)
    carries = multipliers == 2**31
    multipliers, shifts = np.where(carries, 2**30, multipliers), shifts + carries
    is_zero = (shifts < -31) | (multipliers == 0)
    shifts = np.where(shifts > 0, shifts % 32, shifts)
    return np.where(is_zero, 0, multipliers), np.where(is_zero, -1, shifts)


def _short_multipliers(multipliers: Array) -> Array:
    """`short_multiplier` of each."""
    return np.asarray(np.minimum((multipliers + 2**15) // 2**16, 2**15 - 1))


def _fill_fixed_points(
    reals: Array, is_away: Array, is_once: bool, table: Array
) -> tuple[int, _Line | None]:
    """Returns the quickest method that is exact."""
    multipliers, shifts = _fixed_points(reals)
    is_large, pairs = shifts >= 0, table.view(np.int64)
    first = np.where(is_once & ~is_large, 0, 2**30)
    nudges = first + 2 ** (30 - np.minimum(shifts, 0).astype(np.int64))
    table[:, 0], table[:, 4] = multipliers, np.maximum(-shifts - 1, 0)
    pairs[:, 1], pairs[:, 2], pairs[:, 3] = multipliers[:, 1::2], nudges[:, ::2], nudges[:, 1::2]
    table[:, 5] = np.where(is_large, shifts + 1, np.where(is_away, -(2**31), 0))
    unit = np.ldexp(1.0, np.minimum(shifts, 0) - 31)
    # A left shift wraps, and negative sums that round away from zero lie on a line of their own.
    slopes = np.where(shifts > 0, np.nan, multipliers * unit)
    line = None if is_away.any() else _Line(slopes, np.where(is_large, 0.5, nudges * unit))
    return requantize.LARGE if is_large.any() else requantize.SMALL, line


def _fill_estimates(line: _Line, lift: int, table: Array) -> int:
    """Returns the `doubt`."""
    slopes = np.minimum(line.slopes, 2**_SATURATING_SHIFT)
    # In 65536ths, for a result in range: 1 from the factor's rounding, a half each from the
    # offset's and the result's, and 1 where a product is rounded. Then that of a sum beyond 2**24.
    error = 3 + bool(np.any(slopes < 2**-16))
    lines = np.stack(np.broadcast_arrays(slopes * 2**16, (line.offsets + lift) * 2**16 + error), 1)
    lines = np.where(np.isnan(slopes)[:, None], 0, lines)  # which is always in doubt
    table[:, requantize.FACTOR :] = lines.astype(np.float32).view(np.int32)
    return 2 * error


def _fill_stages(reals: Array, rounding: Rounding, table: Array) -> None:
    multipliers, shifts = _fixed_points(reals)
    shifts = np.minimum(shifts, _SATURATING_SHIFT)
    if rounding is Rounding.SHORT:
        multipliers = _short_multipliers(multipliers) * 2**16
    table[:, 0] = multipliers
    table[:, 1], table[:, 2] = (shifts, 0) if rounding is Rounding.SHORT else (0, shifts)


def _is_away(rounding: Rounding, channels: Array, depth: int) -> Array:
    """Where the second of two roundings has ties away from zero."""
    upward = {  # how many of the first channels
        Rounding.TWICE_BY_CHANNEL: depth // _LITERT_LANES * _LITERT_LANES,
        **dict.fromkeys((Rounding.TWICE_UPWARD, Rounding.LATE, *_ONCE), depth),
    }.get(rounding, 0)
    return channels % depth >= upward


def plan_requantization(
    input: Operand,
    filter: Operand,
    output: Operand,
    activation: Activation,
    rounding: Rounding,
    channels: Array,
    depth: int,
) -> tuple[Requantization, Array]:
    """The kernels' settings and table, for the channel in each `[column, lane]`, modulo `depth`."""
    low, high = activation.quantized_bounds(output)
    reals = np.take(_multipliers(input, filter, output, rounding), channels, mode="wrap")
    columns, lanes = channels.shape
    table = allocate((columns, requantize.TABLE_ROWS, lanes), np.int32)
    line: _Line | None = _Line(reals.astype(np.float64))
    if rounding is Rounding.FLOAT32:
        method, table[:, 0] = requantize.FLOAT32, reals.view(np.int32)
    elif rounding is Rounding.FLOAT64:
        method, table[:, :2] = requantize.FLOAT64, reals.view(np.int32).reshape(columns, 2, lanes)
    elif rounding is Rounding.SHORT or (rounding is Rounding.LATE and reals.max(initial=0) >= 0.5):
        method, line = requantize.STAGED, None
        _fill_stages(reals, rounding, table)
    else:
        # Only a negative result can tell which way its tie went.
        is_away = _is_away(rounding, channels, depth) & (low < output.zero_point)
        method, line = _fill_fixed_points(reals, is_away, rounding in _ONCE, table)
    lift = output.zero_point - low
    doubt = _fill_estimates(line, lift, table) if line else 0
    return Requantization(method, doubt, lift, high - low, low), table.reshape(-1)


def plan_wide_requantization(
    input: Operand,
    filter: Operand,
    output: Operand,
    rounding: Rounding,
    channels: int,
    depth: int,
    *,
    is_64_bits: bool,
) -> tuple[Array, Array]:
    """The `table` and `reals` of 16-bit results. Fixed point rounds a sum of 64 bits only once."""
    reals = np.resize(_multipliers(input, filter, output, rounding), channels).astype(np.float64)
    multipliers, shifts = (x.astype(np.int64) for x in _fixed_points(reals))
    table = allocate((channels, 3), np.int64)
    if rounding in (Rounding.FLOAT32, Rounding.FLOAT64):
        table[...] = wide.FLOAT64
    elif is_64_bits:
        table[:, 0], table[:, 2] = wide.ONCE, np.maximum(15 - shifts, 1)
        table[:, 1] = _short_multipliers(multipliers)
    elif rounding in _ONCE:
        table[:, 0], table[:, 1], table[:, 2] = wide.ONCE, multipliers, np.maximum(31 - shifts, 1)
    else:
        is_away = _is_away(rounding, np.arange(channels), depth)
        table[:, 0] = np.where(is_away, wide.TWICE_AWAY, wide.TWICE_UPWARD)
        table[:, 1], table[:, 2] = multipliers, -shifts
    return table, reals
