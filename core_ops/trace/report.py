"""A comparison's findings as plain JSON data."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress

from core_ops.errors import Invalid, OpserveError
from core_ops.model import Node, Operand
from core_ops.trace.conclusion import Outcome, exact_profiles, operations
from core_ops.trace.diagnosis import diagnose
from core_ops.trace.network import Operator, Tensor
from core_ops.trace.verdicts import Finding, Verdict, difference, ignoring_unwritten
from core_ops.wire.encoding import Json, metadata_to_json

FORMAT_VERSION = 1
_WORST_FIRST = [Verdict.FAULT, Verdict.ROUNDING, Verdict.EXACT]


def write_report(outcome: Outcome) -> Json:
    if not outcome.findings:
        raise Invalid(f"no layer could be compared. {' '.join(outcome.notes.values())[:400]}")
    network, writer = outcome.network, _Writer(outcome)
    layers = [writer.layer(position, op) for position, op in enumerate(network.operators)]
    counts = Counter(layer["verdict"] for layer in layers)
    return {
        "conclusion": outcome.conclusion.value,
        "summary": outcome.summary,
        "doubt": outcome.doubt,
        "format_version": FORMAT_VERSION,
        "arithmetic": [profile.name for profile in exact_profiles(outcome.without_fault)],
        "baseline": outcome.baseline.name,
        "reference": network.profile.name,
        "precision": outcome.precision and outcome.precision.value,
        "counts": {verdict.value: counts[verdict] for verdict in Verdict},
        "assumptions": outcome.dump.assumptions
        + _remarks_on_gaps(outcome)
        + _remarks_on_reuse(outcome),
        "unjudged": sorted(outcome.unjudged),
        "dump_next": [{"index": x.number, "name": x.name} for x in outcome.dump_next],
        "faults": [
            {key: layer[key] for key in ("operation", "op", "spans")}
            | {"cause": layer["fault"]["cause"]}
            for layer in layers
            if layer["fault"]
        ],
        "layers": layers,
    }


class _Writer:
    def __init__(self, outcome: Outcome) -> None:
        network, dump = outcome.network, outcome.dump
        self._network, self._dump, self._notes = network, dump, outcome.notes
        self._findings: dict[int, list[Finding]] = defaultdict(list)
        self._covered_by: dict[int, int] = {}
        for finding in outcome.findings:
            self._findings[finding.position].append(finding)
            for hidden in finding.span.hidden:
                self._covered_by.setdefault(hidden.position, finding.position)
        self._accumulated: dict[str, Json] = {}
        self._seen: dict[str, Operand] = {}
        with suppress(OpserveError):  # the layers up to a refusal still have their figures
            network.observe_from(dump.values, self._accumulate)

    def _accumulate(self, node: Node, outputs: Mapping[str, Operand]) -> None:
        for key, expected in outputs.items():
            self._seen[key] = expected.shaped(expected.shape)
            dumped = self._dump.tensors.get(key)
            if dumped and dumped.operand.shape == expected.shape:
                actual = ignoring_unwritten(self._network.writers[key], outputs, key, dumped.values)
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
        return entry | {
            "exact_under": [profile.name for profile in exact_profiles(findings)],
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
            hidden = operations([layer.position for layer in finding.span.hidden])
            if finding.verdict is Verdict.FAULT:
                return f"The fault may also lie in {hidden}, which the dump lacks."
            return f"Checked together with {hidden}, which the dump lacks."
        if finding:
            return finding.note or finding.known_error
        if position in self._notes:
            return self._notes[position]
        if operator.fused_into is not None:
            return f"It is computed as part of operation {operator.fused_into}."
        if not any(tensor.key in self._network.writers for tensor in operator.outputs):
            return "Its result is a constant."
        if position in self._covered_by:
            return f"Not in the dump; checked together with operation {self._covered_by[position]}."
        return "Not in the dump, and neither is any layer after it."


def _remarks_on_gaps(outcome: Outcome) -> list[str]:
    hidden = {x.position for finding in outcome.findings for x in finding.span.hidden}
    hidden -= {finding.position for finding in outcome.findings}
    if not hidden:
        return []
    start = f"The dump has no result of {operations(sorted(hidden))}, as if the device fused layers"
    return [f"{start}; the comparison goes across each gap."]


def _remarks_on_reuse(outcome: Outcome) -> list[str]:
    if len(outcome.faults) < 5 or 3 * len(outcome.faults) < len(outcome.findings):
        return []
    return [
        "So many faults usually mean a bad dump: another model's, from several runs, or read after"
        " the runtime reused its memory (LiteRT needs experimental_preserve_all_tensors=True)."
    ]
