"""A comparison's conclusion, and its summary in sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from core_ops import profiles
from core_ops.errors import either
from core_ops.profiles import Profile
from core_ops.trace.bounds import Precision, as_float64
from core_ops.trace.decoding import Assumption
from core_ops.trace.dump import Dump, similarity
from core_ops.trace.network import Network, Tensor
from core_ops.trace.verdicts import Finding, Verdict

_LONGEST_FUSION = 4  # hidden layers; more are a stretch of the model, not one fused kernel
_WIDEST_ALLOWANCE = 0.125  # of a tensor's range, across a gap that still counts as checked
_ENOUGH_VALUES = 16  # distinct values in an exact result that prove the hidden layers right too
_MOST_SUGGESTED = 8  # tensors


class Conclusion(StrEnum):
    FAULT = "fault"
    NO_FAULT = "no_fault"
    INCONCLUSIVE = "inconclusive"


def all_of(items: Sequence[object]) -> str:
    return " and ".join(either(items).rsplit(" or ", 1))


def operations(positions: Sequence[int]) -> str:
    if len(positions) > 5:
        return f"{len(positions)} operations from {min(positions)} to {max(positions)}"
    return "operation" + "s" * (len(positions) > 1) + " " + all_of(positions)


def exact_profiles(findings: Sequence[Finding]) -> list[Profile]:
    return [p for p in profiles.catalogue().values() if all(p in x.exact_under for x in findings)]


@dataclass(frozen=True)
class Outcome:
    network: Network
    dump: Dump
    findings: list[Finding]
    notes: dict[int, str]  # why an operator that is in the dump went unchecked

    @cached_property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict is Verdict.FAULT]

    @cached_property
    def without_fault(self) -> list[Finding]:
        """Those on the layers without a fault."""
        faulty = {finding.position for finding in self.faults}
        return [finding for finding in self.findings if finding.position not in faulty]

    @cached_property
    def baseline(self) -> Profile:
        """The profile that reproduces the most layers, then elements; at a tie, the model's own."""

        def distance(profile: Profile) -> tuple[int, int, bool]:
            counts = [
                x.mismatches.get(profile, self.dump.tensors[x.key].values.size)
                for x in self.without_fault or self.findings
            ]
            return sum(map(bool, counts)), sum(counts), profile is not self.network.profile

        return min(profiles.catalogue().values(), key=distance)

    @cached_property
    def precision(self) -> Precision | None:
        """The lowest that a layer was held to."""
        used = {finding.precision for finding in self.findings}
        if any(self.dump.tensors[x.key].operand.type.is_float for x in self.findings):
            used.add(Precision.FLOAT32)
        return next((x for x in reversed(Precision) if x in used), None)

    @cached_property
    def unjudged(self) -> list[int]:
        """The operators in which a fault could have gone unseen."""
        judged = {x.position for x in self.findings if self._is_conclusive(x)}
        judged |= {
            y.position for x in self.findings if self._is_conclusive(x) for y in x.span.hidden
        }
        return [x.position for x in self.network.layers if x.position not in judged]

    def _is_conclusive(self, finding: Finding) -> bool:
        if finding.verdict is Verdict.FAULT or not finding.span.hidden:
            return True
        operand = self.dump.tensors[finding.key].operand
        is_exact, values = finding.verdict is Verdict.EXACT, as_float64(operand)
        if len(finding.span.hidden) > _LONGEST_FUSION:
            return is_exact and len(np.unique(values)) >= _ENOUGH_VALUES
        reach = np.ptp(operand.type.range) if operand.type.is_quantized else 1
        return is_exact or bool(finding.allowed <= _WIDEST_ALLOWANCE * reach)

    @property
    def conclusion(self) -> Conclusion:
        if self.faults:
            return Conclusion.FAULT
        return Conclusion.INCONCLUSIVE if self.unjudged else Conclusion.NO_FAULT

    @cached_property
    def dump_next(self) -> list[Tensor]:
        """Results that the dump lacks, spread evenly over the unjudged operators."""
        lacking = [
            tensor
            for position in self.unjudged
            for tensor in self.network.operators[position].outputs[:1]
            if tensor.key not in self.dump.tensors and tensor.key in self.network.writers
        ]
        step = max(math.ceil(len(lacking) / _MOST_SUGGESTED), 1)
        return lacking[::-step][::-1]  # counted from the last

    @cached_property
    def doubt(self) -> str | None:
        """Why the dump seems not to be of this model, if it does."""
        weighted = [x for x in self.findings if x.span.last.weighted]
        wrong = [x for x in weighted if x.verdict is Verdict.FAULT]
        if len(wrong) < max(3, 0.75 * len(weighted)):
            return None
        start = (
            f"The dump seems to be of another model: {len(wrong)} of the {len(weighted)} layers"
            " with weights are wrong"
        )
        for assumption, what in (
            (Assumption.INTEGERS, "integers where this model has floats"),
            (Assumption.ROUNDED, "floats that lie between this model's quantized steps"),
        ):
            count = sum(assumption in self.dump.tensors[x.key].assumptions for x in wrong)
            if 2 * count > len(wrong):
                return f"{start}, and it holds {what}."
        similarities = [
            similarity(x.expected, self.dump.values[x.key]) for x in wrong if x.expected
        ]
        if np.median(similarities) > 0.25:
            return None
        return (
            f"{start}, with values unrelated to the right ones. Or it mixes several runs, or was"
            " read after the runtime reused its memory."
        )

    @property
    def summary(self) -> str:
        known = [
            f"Operation {x.position}: {x.known_error}" for x in self.without_fault if x.known_error
        ]
        sentences = self.doubt, self._verdict(), self._rounding(), *known[:1], self._advice()
        return " ".join(filter(None, sentences))

    def _verdict(self) -> str:
        checked = len({finding.position for finding in self.findings})
        layers = f"{checked} layer{'s' * (checked != 1)}"
        if self.conclusion is Conclusion.NO_FAULT:
            return f"No fault in {layers}."
        if self.conclusion is Conclusion.INCONCLUSIVE:
            total = len(self.network.layers)
            return (
                f"Inconclusive: {total - len(self.unjudged)} of {total} operations were checked,"
                f" and a fault could hide in {operations(sorted(self.unjudged))}."
            )
        faults = sorted({(x.position, x.span.last.op) for x in self.faults})
        named = [f"{position} ({op})" for position, op in faults[:4]]
        named += [f"{len(faults) - 4} more"] * (len(faults) > 4)
        plural = "s" * (len(faults) > 1)
        return f"{len(faults)} fault{plural} in {layers}: operation{plural} {all_of(named)}."

    def _rounding(self) -> str | None:
        if not self.without_fault or self.doubt:
            return None
        subject = "The others" if self.faults else "The dump's layers" if self.unjudged else "All"
        if exact := exact_profiles(self.without_fault):
            return f"{subject} match {all_of([profile.name for profile in exact])} exactly."
        quantized = [
            x for x in self.without_fault if self.dump.tensors[x.key].operand.type.is_quantized
        ]
        if not quantized or self.precision is Precision.BFLOAT16:
            flushed = ", with subnormals flushed" * any(x.is_flushed for x in self.without_fault)
            return f"{subject} are within {self.precision or 'their'} rounding{flushed}."
        inexact = {x.position for x in quantized if self.baseline not in x.exact_under}
        if matching := [profile.name for profile in exact_profiles(quantized)]:
            rule = f"the quantized ones match {all_of(matching)} exactly"
        elif 4 * len(inexact) <= len(quantized):  # worth a look, if a gap hides something there
            rule = f"{self.baseline.name} is exact but for {operations(sorted(inexact))}"
        else:
            rule = f"no profile is exact, and {self.baseline.name} is the nearest"
        return f"{subject} are within rounding; {rule}."

    def _advice(self) -> str | None:
        if self.faults or not (numbers := [tensor.number for tensor in self.dump_next]):
            return None
        return f"Dump tensor{'s' * (len(numbers) > 1)} {all_of(numbers)} next."
