"""A comparison's findings as plain JSON data."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from core_ops import profiles
from core_ops.errors import Invalid, OpserveError, either
from core_ops.model import Node, Operand
from core_ops.profiles import Profile
from core_ops.trace.bounds import Precision
from core_ops.trace.diagnosis import diagnose
from core_ops.trace.dump import Dump
from core_ops.trace.network import Network, Operator, Tensor
from core_ops.trace.verdicts import Finding, Verdict, defined, difference
from core_ops.wire.encoding import metadata_to_json

Json = dict[str, Any]

FORMAT_VERSION = 1
_WORST_FIRST = [Verdict.FAULT, Verdict.ROUNDING, Verdict.EXACT]


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    notes: dict[int, str]  # why an operator that is in the dump went unchecked

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict is Verdict.FAULT]


def write_report(network: Network, dump: Dump, outcome: Outcome) -> Json:
    if not outcome.findings:
        raise Invalid(f"no layer could be compared. {' '.join(outcome.notes.values())[:400]}")
    faulty = {finding.span.last.position for finding in outcome.faults}
    sound = [x for x in outcome.findings if x.span.last.position not in faulty]
    exact = [
        p
        for p in profiles.catalogue().values()
        if all(p in finding.exact_under for finding in sound)
    ]
    baseline = _baseline(network, dump, sound or outcome.findings)
    writer = _Writer(network, dump, outcome)
    layers = [writer.layer(position, op) for position, op in enumerate(network.operators)]
    counts = Counter(layer["verdict"] for layer in layers)
    floats = [x for x in outcome.findings if dump.tensors[x.key].operand.type.is_float]
    is_half = any(finding.precision is Precision.FLOAT16 for finding in floats)
    report = {
        "format_version": FORMAT_VERSION,
        "arithmetic": [profile.name for profile in exact],
        "baseline": baseline.name,
        "reference": network.profile.name,
        "precision": None if not floats else "float16" if is_half else "float32",
        "counts": {verdict.value: counts[verdict] for verdict in Verdict},
        "assumptions": dump.assumptions + _on_gaps(outcome) + _on_reuse(outcome),
        "faults": [
            {key: layer[key] for key in ("operation", "op", "spans")}
            | {"cause": layer["fault"]["cause"]}
            for layer in layers
            if layer["fault"]
        ],
        "layers": layers,
    }
    return {"summary": _summary(report, dump, sound), **report}


def _baseline(network: Network, dump: Dump, findings: Sequence[Finding]) -> Profile:
    """The profile that reproduces the most layers, then elements; at a tie, the model's own."""

    def distance(profile: Profile) -> tuple[int, int, bool]:
        counts = [x.mismatches.get(profile, dump.tensors[x.key].values.size) for x in findings]
        return sum(map(bool, counts)), sum(counts), profile is not network.profile

    return min(profiles.catalogue().values(), key=distance)


class _Writer:
    def __init__(self, network: Network, dump: Dump, outcome: Outcome) -> None:
        self._network, self._dump, self._notes = network, dump, outcome.notes
        self._findings: dict[int, list[Finding]] = defaultdict(list)
        self._covered_by: dict[int, int] = {}
        for finding in outcome.findings:
            self._findings[finding.span.last.position].append(finding)
            for hidden in finding.span.hidden:
                self._covered_by.setdefault(hidden.position, finding.span.last.position)
        self._accumulated: dict[str, Json] = {}
        self._seen: dict[str, Operand] = {}
        with suppress(OpserveError):  # the layers up to a refusal still have their figures
            network.observe_from(dump.values, self._accumulate)

    def _accumulate(self, node: Node, outputs: Mapping[str, Operand]) -> None:
        for key, expected in outputs.items():
            self._seen[key] = expected.shaped(expected.shape)
            dumped = self._dump.tensors.get(key)
            if dumped and dumped.operand.shape == expected.shape:
                actual = defined(self._network.writers[key], outputs, key, dumped.values)
                self._accumulated[key] = difference(expected, actual)

    def layer(self, position: int, operator: Operator) -> Json:
        findings = self._findings.get(position, [])
        worst = min(findings, key=lambda x: _WORST_FIRST.index(x.verdict), default=None)
        outputs = [x for x in operator.outputs if not worst or x.key == worst.key]
        tensor = self._tensor(outputs[0]) if outputs else None
        is_float = tensor and any(word in (tensor["type"] or "") for word in ("FLOAT", "COMPLEX"))
        entry: Json = {
            "operation": position,
            "op": operator.op,
            "tensor": tensor,
            "verdict": (worst.verdict if worst else Verdict.UNCHECKED).value,
            "note": self._note(position, operator, worst),
            "exact_under": [],
            "spans": [],
            "unit": "relative" if is_float else "steps",
            **dict.fromkeys(("isolated", "accumulated", "allowed", "fault")),
        }
        if worst is None:
            return entry
        shared = [
            p
            for p in profiles.catalogue().values()
            if all(p in finding.exact_under for finding in findings)
        ]
        return entry | {
            "exact_under": [profile.name for profile in shared],
            "spans": [layer.position for layer in worst.span.layers],
            "isolated": worst.isolated or None,
            "accumulated": self._accumulated.get(worst.key),
            "allowed": worst.allowed if is_float else int(worst.allowed),
            "fault": diagnose(worst) if worst.verdict is Verdict.FAULT else None,
        }

    def _tensor(self, tensor: Tensor) -> Json:
        dumped = self._dump.tensors.get(tensor.key)
        operand = self._seen.get(tensor.key) or self._network.operands.get(tensor.key)
        return {
            "index": tensor.number,
            "name": tensor.name,
            "type": None,
            "shape": None,
            "scale": 0,
            "zero_point": 0,
            **(metadata_to_json(self._network.graph.to_caller(operand)) if operand else {}),
            "file": dumped.file if dumped else None,
        }

    def _note(self, position: int, operator: Operator, finding: Finding | None) -> str | None:
        if finding and finding.span.hidden and not finding.note:
            hidden = _operations([layer.position for layer in finding.span.hidden])
            if finding.verdict is Verdict.FAULT:
                return f"The fault may also lie in {hidden}, which the dump lacks."
            return f"Checked together with {hidden}, which the dump lacks."
        if finding:
            return finding.note
        if position in self._notes:
            return self._notes[position]
        if operator.fused_into is not None:
            return f"It is computed as part of operation {operator.fused_into}."
        if not any(tensor.key in self._network.writers for tensor in operator.outputs):
            return "Its result is a constant."
        if position in self._covered_by:
            return f"Not in the dump; checked together with operation {self._covered_by[position]}."
        return "Not in the dump, and neither is any layer after it."


def _operations(positions: Sequence[int]) -> str:
    if len(positions) > 5:
        return f"{len(positions)} operations from {min(positions)} to {max(positions)}"
    return "operation" + "s" * (len(positions) > 1) + " " + _all_of(positions)


def _all_of(items: Sequence[object]) -> str:
    return " and ".join(either(items).rsplit(" or ", 1))


def _on_gaps(outcome: Outcome) -> list[str]:
    hidden = {x.position for finding in outcome.findings for x in finding.span.hidden}
    hidden -= {finding.span.last.position for finding in outcome.findings}
    if not hidden:
        return []
    start = (
        f"The dump has no result of {_operations(sorted(hidden))}, as if the device fused layers"
    )
    return [f"{start}; the comparison goes across each gap."]


def _on_reuse(outcome: Outcome) -> list[str]:
    if len(outcome.faults) < 5 or 3 * len(outcome.faults) < len(outcome.findings):
        return []
    return [
        "So many faults usually mean a bad dump: another model's, from several runs, or read after"
        " the runtime reused its memory (LiteRT needs experimental_preserve_all_tensors=True)."
    ]


def _summary(report: Json, dump: Dump, sound: Sequence[Finding]) -> str:
    faults, counts = report["faults"], report["counts"]
    checked = sum(counts.values()) - counts["unchecked"]
    layers = f"{checked} layer{'s' * (checked != 1)}"
    named = [f"{fault['operation']} ({fault['op']})" for fault in faults[:4]]
    named += [f"{len(faults) - 4} more"] * (len(faults) > 4)
    plural = "s" * (len(faults) > 1)
    start = f"{len(faults)} fault{plural} in {layers}: operation{plural} {_all_of(named)}."
    start, subject = (start, "The others") if faults else (f"No fault in {layers}.", "All")
    if not sound:
        return start
    if report["arithmetic"]:
        return f"{start} {subject} match {_all_of(report['arithmetic'])} exactly."
    quantized = [x for x in sound if dump.tensors[x.key].operand.type.is_quantized]
    if not quantized:
        return f"{start} {subject} are within {report['precision'] or 'their'} rounding."
    matching = [
        p.name for p in profiles.catalogue().values() if all(p in x.exact_under for x in quantized)
    ]
    baseline = profiles.named(report["baseline"])
    inexact = {x.span.last.position for x in quantized if baseline not in x.exact_under}
    if matching:
        rule = f"the quantized ones match {_all_of(matching)} exactly"
    elif 4 * len(inexact) <= len(quantized):  # worth a look, if a gap hides something there
        rule = f"{report['baseline']} is exact but for {_operations(sorted(inexact))}"
    else:
        rule = f"no profile is exact, and {report['baseline']} is the nearest"
    return f"{start} {subject} are within rounding; {rule}."
