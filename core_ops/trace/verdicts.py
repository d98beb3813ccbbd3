"""Recomputing one layer from the device's own inputs, and judging what the device made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from core_ops import profiles
from core_ops.errors import OpserveError
from core_ops.model import Array, Operand
from core_ops.profiles import Profile
from core_ops.trace import bounds
from core_ops.trace.bounds import Precision, as_float64
from core_ops.trace.decoding import Dumped
from core_ops.trace.layer import Layer, Span, as_real, elements

_ENOUGH_ELEMENTS = 64  # elements that make a one-step offset in all of them more than chance


class Verdict(StrEnum):
    EXACT = "exact"
    ROUNDING = "rounding"
    FAULT = "fault"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Criteria:
    """What a device is held to."""

    precision: Precision | None = None  # None leaves it to each tensor's elements
    is_coarse: bool = False  # its rounding follows no known rule
    is_strict: bool = False  # no allowance for hidden layers


@dataclass
class Finding:
    """On one output of a layer. The arrays are kept only for a fault."""

    span: Span
    key: str
    verdict: Verdict
    exact_under: list[Profile]
    nearest: Profile
    mismatches: dict[Profile, int]  # how many elements differ
    isolated: dict[str, float] = field(default_factory=dict)
    allowed: float = 0.0  # in the tensor's own unit
    precision: Precision | None = None
    note: str | None = None
    expected: Operand | None = None
    actual: Array | None = None
    bound: Array | None = None
    wrong: Array | None = None
    is_flushed: bool = False  # it is within rounding only if subnormal numbers count as 0
    known_error: str | None = None  # what the profiles that reproduce it are known to get wrong

    @property
    def position(self) -> int:
        return self.span.last.position


def absolute_errors(expected: Array, actual: Array) -> Array:
    """|actual − expected|: 0 where both are the same NaN or infinity, infinite where one is."""
    sizes = np.abs(np.subtract(actual, expected, dtype=np.float64))
    if np.isfinite(sizes).all():
        return np.asarray(sizes)
    are_same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
    return np.where(are_same, 0, np.where(np.isnan(sizes), np.inf, sizes))


def unit_of(expected: Operand) -> float:
    """Integers count in steps, and floats in their tensor's largest magnitude."""
    return (bounds.largest(as_float64(expected)) or 1.0) if expected.type.is_float else 1.0


def difference(expected: Operand, actual: Array) -> dict[str, float]:
    """An element that is not finite on one side counts as one unit."""
    expected = as_real(expected)
    sizes = absolute_errors(elements(expected), actual) / unit_of(expected)
    sizes = np.nan_to_num(sizes, posinf=1.0)
    peak = float(sizes.max(initial=0))
    return {
        "max": peak if expected.type.is_float else int(peak),
        "mean": float(sizes.sum() / max(sizes.size, 1)),
        "differing": int(np.count_nonzero(sizes)),
        "elements": sizes.size,
    }


def ignoring_unwritten(
    layer: Layer, results: Mapping[str, Operand], key: str, actual: Array
) -> Array:
    """The device's elements, but ours where the operator leaves them unwritten."""
    expected = elements(results[key])
    if expected.shape == actual.shape:
        arrays = list(map(elements, results.values()))
        for operation in layer.operations:
            if np.any(is_unwritten := operation.unwritten(expected, arrays)):
                actual = np.where(is_unwritten, expected, actual)
    return actual


def judge(span: Span, dumped: Mapping[str, Dumped], criteria: Criteria) -> list[Finding]:
    """A finding for each output that the dump has. Raises if no arithmetic can run the layer."""
    results: dict[Profile, dict[str, Operand]] = {}
    for profile in profiles.catalogue().values():
        try:
            results[profile] = {key: as_real(y) for key, y in span.run(profile).items()}
        except OpserveError as error:
            refusal = error
    if not results:
        raise refusal
    keys = [key for key in span.last.graph.outputs if key in dumped]
    return [_judge(span, key, results, dumped[key].values, criteria) for key in keys]


def _judge(
    span: Span,
    key: str,
    results: Mapping[Profile, Mapping[str, Operand]],
    actual: Array,
    criteria: Criteria,
) -> Finding:
    fitting = {
        p: outputs[key] for p, outputs in results.items() if outputs[key].shape == actual.shape
    }
    if not fitting:
        profile = next(iter(results))
        expected = results[profile][key]
        return Finding(span, key, Verdict.FAULT, [], profile, {}, expected=expected, actual=actual)
    actual = ignoring_unwritten(span.last, results[next(reversed(fitting))], key, actual)
    mismatches = {p: _mismatches(elements(y), actual) for p, y in fitting.items()}
    nearest = min(mismatches, key=mismatches.__getitem__)
    if span.last.quantizes_its_input:  # the rules differ by far more than the last bits
        nearest = min(fitting, key=lambda p: difference(fitting[p], actual)["mean"])
    exact_under = [profile for profile, count in mismatches.items() if not count]
    expected = fitting[nearest]
    finding = Finding(span, key, Verdict.EXACT, exact_under, nearest, mismatches)
    finding.isolated = difference(expected, actual)
    if exact_under and expected.type.is_float:
        return finding
    if exact_under:
        bound = bounds.own_bound(span.last, {key: expected}, key, nearest, Precision.FLOAT32)
        finding.allowed = float(bound)
        finding.known_error = _known_error(finding, fitting, actual)
        return finding
    # A profile with a known error in this operation counts only if it is the nearest.
    alternatives = [
        y for p, y in fitting.items() if p is nearest or span.last.op not in p.known_errors
    ]
    for precision in _precisions(expected, actual, criteria):
        bound, wrong = _beyond_rounding(
            finding, alternatives, expected, actual, precision, criteria
        )
        is_held = expected.type.is_float or precision is Precision.BFLOAT16
        finding.precision = precision if is_held else None
        finding.allowed = bounds.largest(bound) / unit_of(expected)
        if not wrong.any():
            finding.verdict = Verdict.ROUNDING
            return finding
    finding.verdict = Verdict.FAULT
    finding.expected, finding.actual, finding.bound, finding.wrong = expected, actual, bound, wrong
    return finding


def _known_error(finding: Finding, results: Mapping[Profile, Operand], actual: Array) -> str | None:
    """A back end's own mistake is no fault of the device that runs it, but the report names it."""
    name = finding.span.last.op
    if not all(name in profile.known_errors for profile in finding.exact_under):
        return None
    others = [elements(y) for profile, y in results.items() if name not in profile.known_errors]
    steps = min((int(absolute_errors(y, actual).max()) for y in others), default=0)
    if steps <= finding.allowed:
        return None
    cause = finding.nearest.known_errors[name]
    return f"It is up to {steps} steps off, by {finding.nearest.name}'s {cause}."


def _mismatches(expected: Array, actual: Array) -> int:
    differs = expected != actual
    if expected.dtype.kind not in "biu":
        differs &= ~(np.isnan(expected) & np.isnan(actual))
    return int(np.count_nonzero(differs))


def _precisions(expected: Operand, actual: Array, criteria: Criteria) -> list[Precision]:
    """A tensor that float16 holds exactly may well have been computed in it."""
    if expected.type.dtype == np.float16:
        return [Precision.FLOAT16]
    if criteria.precision:
        return [criteria.precision]
    is_half = expected.type.is_float and not _mismatches(actual.astype(np.float16), actual)
    return [Precision.FLOAT32, *[Precision.FLOAT16] * is_half]


def _beyond_rounding(
    finding: Finding,
    alternatives: Sequence[Operand],
    expected: Operand,
    actual: Array,
    precision: Precision,
    criteria: Criteria,
) -> tuple[Array, Array]:
    """The bound, and which elements rounding cannot explain."""
    span, key, profile = finding.span, finding.key, finding.nearest
    values = span.inputs(profile) | {key: expected}
    own = bound = bounds.own_bound(span.last, values, key, profile, precision)
    errors = actual - as_float64(expected)
    is_drifting = np.zeros((), bool)
    is_dynamic = span.last.quantizes_its_input
    if is_dynamic and not _follows_the_rule(expected, np.abs(errors) > own, span):
        own = bound = own + bounds.dynamic_range_bound(span.last, values, key, profile)
    # In bfloat16, a layer may read its input a step away from what the dump holds.
    is_rough = precision is Precision.BFLOAT16 and expected.type.is_quantized
    if (span.hidden or is_rough) and not criteria.is_strict and not _is_confined(expected, errors):
        of_element, of_mean = bounds.inherited_bound(
            span, key, profile, precision, criteria.is_coarse
        )
        bound = own + (of_element if expected.type.is_float else np.ceil(of_element))
        # Hidden rounding mostly cancels over a channel, so a mean shows what single elements hide.
        if len(bounds.by_channel(errors)) >= 16:
            allowed = of_mean + bounds.channel_means(np.broadcast_to(own, errors.shape))
            is_drifting = np.abs(bounds.channel_means(errors)) > allowed
    sizes = absolute_errors(elements(expected), actual)
    wrong = (sizes > bound) | (is_drifting & (sizes > own))
    if wrong.any() and precision is Precision.FLOAT16 and expected.type.is_float:
        flushed = bounds.flushed_terms(span.last, values, key, profile)
        bound = bound + flushed
        wrong = (sizes > bound) | (is_drifting & (sizes > own + flushed))
        finding.is_flushed = not wrong.any()
    if wrong.any():
        if any(
            (absolute_errors(elements(alternative), actual) <= bound).all()
            for alternative in alternatives
        ):
            wrong &= is_drifting
        elif not expected.type.is_float:  # where the rules disagree widely, each is right
            stacked = np.stack([elements(alternative) for alternative in alternatives])
            wrong &= (actual < stacked.min(0)) | (actual > stacked.max(0))
    is_close = expected.type.is_quantized and not span.hidden and not wrong.any()
    if is_close and all(_is_offset(elements(alternative), actual) for alternative in alternatives):
        return np.zeros(()), sizes > 0
    return bound, wrong


def _follows_the_rule(expected: Operand, differs: Array, span: Span) -> bool:
    """Whether the device quantized the layer's input as the profile does. An input that is a step
    away moves all channels, so most of them would not agree everywhere."""
    is_live = (bounds.by_channel(as_float64(expected)) != 0).any(0)
    agrees = ~bounds.by_channel(differs).any(0)
    return not span.hidden and 4 * np.count_nonzero(agrees & is_live) >= 3 * is_live.sum() >= 12


def _is_confined(expected: Operand, errors: Array) -> bool:
    """Other rounding in hidden layers touches most channels, not much of just a few."""
    counts = np.count_nonzero(bounds.by_channel(errors), axis=0)
    if not expected.type.is_quantized or counts.max(initial=0) < 16:
        return False
    live = np.count_nonzero(np.ptp(bounds.by_channel(as_float64(expected)), axis=0))
    return bool(8 * np.count_nonzero(counts) <= live)


def unclamped(expected: Array, actual: Array) -> Array:
    """The elements that stand at neither end of either array, where a clamp may have put them."""
    return np.asarray(
        (expected > expected.min())
        & (expected < expected.max())
        & (actual > actual.min())
        & (actual < actual.max())
    )


def _is_offset(expected: Array, actual: Array) -> bool:
    """Even truncation leaves half the elements alone; a wrong zero point moves them all."""
    free = unclamped(expected, actual)
    errors = actual[free].astype(np.int64) - expected[free]
    if errors.size < _ENOUGH_ELEMENTS or len(np.unique(expected[free])) < 16:
        return False
    return bool(errors[0] != 0 and (errors == errors[0]).mean() > 0.98)
