"""Where a faulty layer's error sits, and what is likely to have caused it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from core_ops.errors import OpserveError
from core_ops.model import Array, Operand
from core_ops.trace.bounds import as_float64, by_channel, largest
from core_ops.trace.layer import elements
from core_ops.trace.verdicts import Finding, absolute_errors, unclamped, unit_of
from core_ops.wire.encoding import json_numbers

Cause = tuple[str, str] | None  # its kind, and a sentence

_NEARLY_ALL = 0.98
_SHIFTS = [(a * s, b * s) for s in (1, -1, 2, -2, 3, -3) for a, b in ((1, 1), (1, 0), (0, 1))]
_MAP_SIZE, _CHANNEL_BINS, _LISTED, _SAMPLES = 32, 256, 64, 5


@dataclass
class _Evidence:
    finding: Finding
    operand: Operand  # as it should be
    expected: Array
    actual: Array
    bound: Array
    wrong: Array

    @cached_property
    def errors(self) -> Array:
        return np.asarray(self.actual - self.expected)

    @cached_property
    def channels(self) -> Array:
        return np.flatnonzero(by_channel(self.wrong).any(0))

    @property
    def depth(self) -> int:
        return int(by_channel(self.wrong).shape[1])

    @cached_property
    def free(self) -> Array:
        return unclamped(self.expected, self.actual)

    @cached_property
    def border(self) -> int | None:
        """How wide a frame holds every wrong element, if it leaves most of the image clean."""
        if self.wrong.ndim != 4 or min(self.wrong.shape[1:3]) < 3:
            return None
        plane = self.wrong.any((0, 3))
        (height, width), (rows, columns) = plane.shape, np.nonzero(plane)
        inward = np.min([rows, columns, height - 1 - rows, width - 1 - columns], 0)
        frame = int(inward.max()) + 1
        return frame if frame <= max(1, min(plane.shape) // 4) and len(rows) > 2 else None

    def explains(self, guess: Array | float, where: Any = ...) -> bool:
        """Whether the device's elements are these, give or take rounding."""
        fits = (np.abs(self.actual - guess) <= self.bound)[where]
        return bool(fits.size and fits.mean() >= _NEARLY_ALL)

    def amount(self, value: float) -> str:
        if self.operand.type.is_float:
            return f"{value:+.4g}"
        return f"{round(value):+d} step" + "s" * (abs(round(value)) != 1)


def _channels(numbers: Sequence[int] | Array) -> str:
    *others, last = [str(number) for number in numbers[:6]]
    if len(numbers) > 6:
        return f"channels {', '.join(others)} and {len(numbers) - 5} more"
    return f"channels {', '.join(others)} and {last}" if others else f"channel {last}"


def _not_finite(e: _Evidence) -> Cause:
    if np.isfinite(e.actual[e.wrong]).all():
        return None
    if largest(e.expected) > float(np.finfo(np.float16).max):
        return "not_finite", "It holds NaN or infinities where the results overflow float16."
    return "not_finite", "It holds NaN or infinities: an overflow, or memory that was not written."


def _constant(e: _Evidence) -> Cause:
    if e.actual.size < 4 or np.ptp(e.actual) or not np.ptp(e.expected):
        return None
    return "constant", f"Every element is {e.actual.flat[0]:g}: it was likely never written."


def _layout(e: _Evidence) -> Cause:
    if e.expected.ndim < 3 or e.depth == 1:
        return None
    if not e.explains(np.moveaxis(e.expected, -1, 1).reshape(e.expected.shape), e.wrong):
        return None
    return "layout", "The elements are right but in NCHW order, unlike the other tensors."


def _clamp(e: _Evidence) -> Cause:
    low, high = e.expected.min(), e.expected.max()
    expected, actual = e.expected[e.wrong], e.actual[e.wrong]
    below, above = (expected == low) & (actual < low), (expected == high) & (actual > high)
    if not (below | above).all() or not e.free.any() or len(expected) < 2:
        return None
    sides = [f"down to {actual.min():g}, past {low:g}"] * bool(below.any())
    sides += [f"up to {actual.max():g}, past {high:g}"] * bool(above.any())
    return "clamp", f"Values go {' and '.join(sides)}: the activation's clamp is likely missing."


def _saturation(e: _Evidence) -> Cause:
    low, high = e.actual.min(), e.actual.max()
    if e.wrong.sum() < 2 or not e.free.any():
        return None
    if e.explains(np.clip(e.expected, low, high), e.wrong):
        ends = [f"{end:g}" for end in (low, high) if (e.actual[e.wrong] == end).any()]
        cause = "the activation or the output range is likely too narrow"
        return "saturation", f"Values are cut off at {' and '.join(ends)}: {cause}."
    limits = e.operand.type.range
    is_at_limits = e.operand.type.is_quantized and np.isin(e.expected[e.wrong], limits).all()
    if is_at_limits and np.median(np.abs(e.errors[e.wrong])) > np.ptp(limits) / 2:
        return "saturation", "Values past the type's range wrap around; they should saturate."
    return None


def _channel_order(e: _Evidence) -> Cause:
    expected, actual, bound = by_channel(e.expected), by_channel(e.actual), by_channel(e.bound)
    if len(e.channels) < 2:
        return None
    sources = {}
    rows = slice(None, None, max(len(expected) // 256, 1))
    for channel in e.channels[:16]:
        distances = np.abs(expected[rows, e.channels] - actual[rows, channel, None]).sum(0)
        source = sources[channel] = e.channels[distances.argmin()]
        tolerance = np.maximum(bound[:, channel], bound[:, source])
        if (np.abs(expected[:, source] - actual[:, channel]) > tolerance).any():
            return None
    if len(e.channels) == 2:
        return "channel_order", f"{_channels(e.channels).capitalize()} are swapped."
    if len(expected) < 4:  # too few values to tell one channel from another
        return None
    moves = ", ".join(f"{channel} holds {source}" for channel, source in list(sources.items())[:3])
    return "channel_order", f"{len(e.channels)} channels are out of order: {moves}."


def _offset(e: _Evidence) -> Cause:
    if e.free.sum() < 4:
        return None
    offset = float(np.median(e.errors[e.free]))
    if not offset or not e.explains(e.expected + offset, e.free):
        return None
    if e.wrong[e.free].mean() < 0.5:
        return None
    start = f"Every element is off by a constant {e.amount(offset)}"
    if not e.operand.type.is_quantized:
        return "offset", f"{start}."
    zero_point = e.operand.zero_point
    cause = f"the output's zero point is likely {zero_point + round(offset)}, not {zero_point}"
    return "zero_point", f"{start}: {cause}."


def _scale(e: _Evidence) -> Cause:
    ours, theirs = (x[e.free] - e.operand.zero_point for x in (e.expected, e.actual))
    if len(ours) < 8 or not ours.any():
        return None
    factor = float(ours @ theirs / (ours @ ours))
    slack = e.bound[e.free] * max(abs(factor), 1)
    fits = np.abs(theirs - factor * ours) <= slack
    if fits.mean() < _NEARLY_ALL or not e.wrong[e.free].any():
        return None
    if fits[e.wrong[e.free]].mean() < _NEARLY_ALL:
        return None
    return "scale", f"Values are {factor:.4g} times what they should be: a scale is likely wrong."


def _padding(e: _Evidence) -> Cause:
    """Padding on the wrong side gives the result of a shifted image, so shifts are tried."""
    layer, profile = e.finding.span.last, e.finding.nearest
    if e.expected.ndim != 4 or min(e.expected.shape[1:3]) < 2 or len(layer.graph.inputs) != 1:
        return None
    source = layer.graph.inputs[0]
    image = e.finding.span.inputs(profile)[source]
    if image.rank != 4:
        return None
    for shift in _SHIFTS:
        margins = [(0, 0), *((max(s, 0), max(-s, 0)) for s in shift), (0, 0)]
        padded = np.pad(elements(image), margins, constant_values=image.zero_point)
        (height, width), top, left = image.shape[1:3], margins[1][1], margins[2][1]
        moved = np.ascontiguousarray(padded[:, top : top + height, left : left + width])
        try:
            guess = as_float64(layer.run({source: image.holding(moved)}, profile)[e.finding.key])
        except OpserveError:
            return None
        kept = np.zeros_like(e.wrong)  # away from the edge over which the image was pushed
        kept[:, *(slice(-s, None) if s < 0 else slice(-s or None) for s in shift)] = True
        if guess.shape == kept.shape and e.explains(guess, kept & e.wrong):
            moves = [
                f"{abs(s)} {['down', 'up'][s < 0] if axis == 0 else ['right', 'left'][s < 0]}"
                for axis, s in enumerate(shift)
                if s
            ]
            start = f"It is the result for an input moved {' and '.join(moves)}"
            return "padding", f"{start}: the padding is likely on the wrong side."
    return None


def _input_zero_point(e: _Evidence) -> Cause:
    span = e.finding.span

    def result(key: str, zero_point: int) -> Array | None:
        try:
            moved = span.reading(key, zero_point)
            guess = moved and moved.run(e.finding.nearest)[e.finding.key]
        except OpserveError:
            return None
        return as_float64(guess) if guess and guess.shape == e.actual.shape else None

    for key, operand in span.given.items():
        if not operand.type.is_quantized or len(e.channels) < 2:
            continue
        right = operand.zero_point
        guesses = [0, -right, right - 128, right + 128]
        for probe in 4, -4:  # the error grows about in proportion to the offset
            if (probed := result(key, right + probe)) is not None:
                effect = (probed - e.expected)[e.free & unclamped(e.expected, probed)]
                errors = e.errors[e.free & unclamped(e.expected, probed)]
                offset = round(probe * float(effect @ errors) / (float(effect @ effect) or 1))
                guesses += [right + offset + step for step in (0, 1, -1) if offset]
        for zero_point in dict.fromkeys(x for x in guesses if x != right):
            if (guess := result(key, zero_point)) is not None and e.explains(guess, e.wrong):
                cause = f"an input's zero point is likely {zero_point}, not {right}"
                return "zero_point", f"It is the result for an input that is offset: {cause}."
    return None


def _border(e: _Evidence) -> Cause:
    if e.border is None or len(e.channels) < min(e.depth, 2):
        return None
    return "border", "Only the border is wrong: the padding likely has the wrong value or size."


def _bias(e: _Evidence) -> Cause:
    errors, free = (by_channel(x)[:, e.channels] for x in (e.errors, e.free))
    has_bias = any(name == "bias" for x in e.finding.span.layers for name, _ in x.parameters())
    if len(errors) < 4 and (len(e.channels) > 1 or not has_bias):  # one value is always constant
        return None
    # A channel that is clamped throughout shows only part of its offset.
    pairs = zip(errors.T, free.T, strict=True)
    offsets = np.array([np.median(x[f]) if f.any() else x[np.abs(x).argmax()] for x, f in pairs])
    slack = by_channel(e.bound)[:, e.channels]
    is_between = np.abs(errors - offsets / 2) <= np.abs(offsets) / 2 + slack
    fits = np.where(free, np.abs(errors - offsets) <= slack, is_between | (errors * offsets > 0))
    if fits.mean() < _NEARLY_ALL or (np.abs(offsets) <= slack.min(0) / 2).mean() > 0.5:
        return None
    names = _channels(e.channels).capitalize()
    if len(offsets) == 1:
        start, cause = f"{names} is off by a constant {e.amount(offsets[0])}", "its bias is"
    else:
        extent = f"from {e.amount(offsets.min())} to {e.amount(offsets.max())}"
        start, cause = f"{names} are each off by a constant, {extent}", "their biases are"
    return ("bias", f"{start}: {cause} likely wrong.") if has_bias else ("offset", f"{start}.")


def _some_channels(e: _Evidence) -> Cause:
    if len(e.channels) > e.depth / 4 or e.wrong.sum() < 2 * len(e.channels):
        return None
    cause = "look at the weights and scales there"
    return "channels", f"The error is confined to {_channels(e.channels)}: {cause}."


# From the most specific.
_CAUSES: tuple[Callable[[_Evidence], Cause], ...] = (
    *(_not_finite, _constant, _layout, _channel_order, _offset, _clamp, _saturation),
    *(_scale, _input_zero_point, _bias, _padding, _border, _some_channels),
)


def diagnose(finding: Finding) -> dict[str, Any]:
    """The `fault` of a layer in the report."""
    operand, actual, wrong = finding.expected, finding.actual, finding.wrong
    assert operand is not None and actual is not None
    if wrong is None or finding.bound is None:
        cause = f"It has shape {list(actual.shape)}; it should have {list(operand.shape)}."
        empty: dict[str, Any] = {"channels": [], "by_channel": [], "map": None, "samples": []}
        return {"kind": "shape", "cause": cause, "where": [], **empty}
    shape = operand.shape or (1,)
    arrays = as_float64(operand), actual.astype(np.float64), finding.bound, wrong
    e = _Evidence(finding, operand, *(np.broadcast_to(x, shape) for x in arrays))
    found = next(filter(None, (test(e) for test in _CAUSES)), None)
    kind, cause = found or ("unknown", "The error has no pattern that opserve knows.")
    distances = absolute_errors(e.expected, e.actual)
    sizes = np.nan_to_num(distances / unit_of(operand), posinf=1.0)
    sizes = sizes if operand.type.is_float else sizes.astype(np.uint64)
    worst = np.argsort(np.where(e.wrong, -distances, 0), None, "stable")[:_SAMPLES]
    return {
        "kind": kind,
        "cause": cause,
        "where": _where(e),
        "channels": e.channels[:_LISTED].tolist(),
        "by_channel": _pooled(by_channel(sizes).max(0), _CHANNEL_BINS).tolist(),
        "map": _pooled(sizes.max((0, 3)), _MAP_SIZE).tolist() if sizes.ndim == 4 else None,
        "samples": [_sample(e, int(index)) for index in worst if e.wrong.flat[index]],
    }


def _where(e: _Evidence) -> list[str]:
    said = [f"{int(e.wrong.sum()):,} of {e.wrong.size:,} elements are beyond rounding."]
    if len(e.channels) < e.depth:
        said.append(f"They are in {_channels(e.channels)}, of {e.depth}.")
    elif e.depth > 1:
        said.append(f"They are in all {e.depth} channels.")
    if e.border:
        said.append(f"They are all within {e.border} of the image's edge.")
    return said


def _pooled(array: Array, size: int) -> Array:
    for axis, length in enumerate(array.shape):
        array = np.maximum.reduceat(array, np.arange(0, length, -(-length // size)), axis)
    return array


def _sample(e: _Evidence, flat_index: int) -> dict[str, Any]:
    def number(array: Array) -> Any:
        value = float(array.flat[flat_index])
        is_whole = np.isfinite(value) and not e.operand.type.is_float
        return int(value) if is_whole else json_numbers(value)

    index = [int(i) for i in np.unravel_index(flat_index, e.wrong.shape)]
    return {"index": index, "expected": number(e.expected), "device": number(e.actual)}
