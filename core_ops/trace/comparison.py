"""Comparing a device's tensors with a model, layer by layer."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from core_ops.errors import Invalid, OpserveError, either, quote
from core_ops.model import Operand
from core_ops.trace.bounds import Precision, as_float64
from core_ops.trace.conclusion import Outcome
from core_ops.trace.dump import Dump, read_dump
from core_ops.trace.files import Files
from core_ops.trace.layer import Layer, Span
from core_ops.trace.network import Network
from core_ops.trace.report import write_report
from core_ops.trace.verdicts import Criteria, Finding, Verdict, judge, unclamped

Progress = Callable[[int, int], object]  # layers done, of how many

_LOWER_PRECISIONS = {
    Precision.FLOAT16: "Most float layers fit float16, not float32, so all were held to float16.",
    Precision.BFLOAT16: "Many layers fit only bfloat16 arithmetic, so all were held to bfloat16.",
}


@np.errstate(all="ignore")  # a device's tensors may hold anything
def compare(
    network: Network,
    dump: Files,
    progress: Progress | None = None,
    precision: str | None = None,
    layout: str | None = None,
) -> dict[str, Any]:
    """The report, as plain JSON data. docs/comparing.md describes it."""
    if precision not in (None, *Precision):
        cause = f"there is no precision {quote(precision)}; use {either(Precision)}"
        raise Invalid(cause, operand="precision")
    read = read_dump(network, dump, layout, precision == Precision.FLOAT16)
    criteria = Criteria(Precision(precision) if precision else None)
    outcome = _Comparison(network, read, criteria).run(progress)
    for lower in Precision.FLOAT16, Precision.BFLOAT16:
        if precision is None and (allowed := _faults_allowed_at(outcome, lower)) is not None:
            relaxed = _Comparison(network, read, Criteria(lower)).run(progress)
            if len(relaxed.faults) <= allowed:
                read.assumptions.append(_LOWER_PRECISIONS[lower])
                outcome = relaxed
    return write_report(outcome)


def _faults_allowed_at(outcome: Outcome, lower: Precision) -> int | None:
    """The most faults that may remain at a lower precision for the device to be taken to use it.

    None if it is not worth trying: a lower precision moves most layers, and faults only a few.
    """
    floats = [finding for finding in outcome.findings if finding.precision]
    failed = sum(finding.precision not in (None, lower) for finding in outcome.faults)
    if failed and 2 * sum(finding.precision is lower for finding in floats) > len(floats):
        return len(outcome.findings)
    # It may multiply in the lower precision and still hand out all of float32's digits.
    is_likely = failed >= max(3, len(floats) / 3)
    if lower is Precision.BFLOAT16 and len(outcome.faults) - failed >= 3:
        sums = [x for x in outcome.findings if x.span.last.weighted]
        is_likely |= 2 * sum(x.verdict is not Verdict.EXACT for x in sums) > len(sums)
    return len(outcome.faults) // 2 if is_likely else None


class _Comparison:
    def __init__(self, network: Network, dump: Dump, criteria: Criteria) -> None:
        self._network, self._criteria = network, criteria
        self._dump, self._dumped, self._values = dump, dump.tensors, dump.values
        self._by_layer: dict[int, list[Finding]] = {}  # by position
        self._notes: dict[int, str] = {}

    def run(self, progress: Progress | None) -> Outcome:
        layers = [x for x in self._network.layers if self._dumped.keys() & set(x.graph.outputs)]
        # Layers whose inputs are all there go first: they show how this device rounds.
        spans = [self._network.span(layer, self._values) for layer in layers]
        direct = [span for span in spans if not span.hidden]
        for done, span in enumerate(direct + [span for span in spans if span.hidden]):
            if progress:
                progress(done, len(spans))
            if done == len(direct):
                self._criteria = replace(self._criteria, is_coarse=self._is_coarse())
            self._by_layer[span.last.position] = self._judge(span, self._criteria)
        self._rejudge_gaps_strictly([span for span in spans if span.hidden])
        self._drop_unwritten(layers)
        for layer in layers:
            for finding in self._by_layer[layer.position]:
                if finding.verdict is Verdict.FAULT:
                    self._excuse_readers(finding)
        if progress:
            progress(len(spans), len(spans))
        findings = [x for layer in layers for x in self._by_layer[layer.position]]
        return Outcome(self._network, self._dump, findings, self._notes)

    def _judge(self, span: Span, criteria: Criteria) -> list[Finding]:
        try:
            return judge(span, self._dumped, criteria)
        except OpserveError as error:
            self._notes[span.last.position] = f"It cannot run on the device's inputs: {error}"
            return []

    def _is_coarse(self) -> bool:
        quantized = [
            finding.verdict
            for findings in self._by_layer.values()
            for finding in findings
            if self._values[finding.key].type.is_quantized
        ]
        return Verdict.ROUNDING in quantized or Verdict.EXACT not in quantized

    def _rejudge_gaps_strictly(self, gaps: Iterable[Span]) -> None:
        """Where most gaps of a kind are exact, the device rounds what it hides as usual."""
        by_kind: dict[tuple[str, ...], list[Span]] = defaultdict(list)
        for span in gaps:
            by_kind[tuple(layer.op for layer in span.layers)].append(span)
        for spans in by_kind.values():
            verdicts = [
                {finding.verdict for finding in self._by_layer[x.last.position]} for x in spans
            ]
            exact = verdicts.count({Verdict.EXACT})
            if self._criteria.is_coarse or exact < max(2, 2 * len(spans) / 3):
                continue
            for span, found in zip(spans, verdicts, strict=True):
                if found == {Verdict.ROUNDING}:
                    strict = replace(self._criteria, is_strict=True)
                    self._by_layer[span.last.position] = self._judge(span, strict)

    def _drop_unwritten(self, layers: Iterable[Layer]) -> None:
        """A delegate never writes the tensors inside its part of a model, which is no fault."""
        blank = {key for key in self._network.writers if _is_blank(self._values.get(key))}
        written = {key: x for key, x in self._values.items() if key not in blank}
        unwritten: set[str] = set()
        for layer in layers:
            findings = self._by_layer[layer.position]
            faults = [finding for finding in findings if finding.verdict is Verdict.FAULT]
            if any(x.key not in blank and blank & x.span.given.keys() for x in faults):
                span = self._network.span(layer, written)
                if self._passes(span, self._criteria):
                    unwritten |= blank & {key for x in span.hidden for key in x.graph.outputs}
        for key in unwritten:
            position = self._network.writers[key].position
            self._by_layer[position] = [x for x in self._by_layer[position] if x.key != key]
            self._notes[position] = "The device left it unwritten; later layers vouch for it."
            del self._values[key]

    def _excuse_readers(self, fault: Finding) -> None:
        """A wrong tensor is one fault, even if the layers after it saw something else in it.

        They may have read it with the same wrong zero point that it was written with. Or the dump
        is not what they read at all, because the runtime has since reused its memory.
        """
        spans = [x[0].span for x in self._by_layer.values() if _has_fault(x)]
        position, strict = fault.position, replace(self._criteria, is_strict=True)
        others = {key: x for key, x in self._values.items() if key != fault.key}
        for span in [span for span in spans if fault.key in span.given]:
            if (moved := _with_zero_point_moved(span, fault)) and self._passes(moved, strict):
                note = f"It reads its input with the wrong zero point of operation {position}."
            elif self._passes(self._network.span(span.last, others), strict):
                note = f"It did not read what the dump holds for operation {position}."
                fault.note = (
                    "Later layers got the right values, so the dump may have been taken after"
                    " this tensor's memory was reused."
                )
            else:
                continue
            for finding in self._by_layer[span.last.position]:
                finding.note = note

    def _passes(self, span: Span, criteria: Criteria) -> bool:
        """If so, these findings replace the layer's."""
        try:
            findings = judge(span, self._dumped, criteria)
        except OpserveError:
            return False
        if not _has_fault(findings):
            self._by_layer[span.last.position] = findings
        return not _has_fault(findings)


def _has_fault(findings: Iterable[Finding]) -> bool:
    return any(finding.verdict is Verdict.FAULT for finding in findings)


def _is_blank(operand: Operand | None) -> bool:
    if operand is None or not operand.size:
        return False
    values = as_float64(operand)
    return bool((values == values.flat[0]).all() or np.isnan(values).all())


def _with_zero_point_moved(span: Span, fault: Finding) -> Span | None:
    """The span, reading the faulty tensor with the zero point that its offset suggests."""
    expected, actual = fault.expected, fault.actual
    if not expected or actual is None or fault.wrong is None or not expected.type.is_quantized:
        return None
    ours = np.asarray(expected)
    free = unclamped(ours, actual)
    offset = int(np.median(actual[free].astype(np.int64) - ours[free])) if free.any() else 0
    return span.reading(fault.key, expected.zero_point + offset) if offset else None
