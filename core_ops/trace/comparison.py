"""Comparing a device's tensors with a model, layer by layer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from core_ops.errors import Invalid, OpserveError, either, quote
from core_ops.model import Operand
from core_ops.trace.bounds import Precision
from core_ops.trace.dump import Dump, read_dump
from core_ops.trace.files import Files
from core_ops.trace.layer import Layer, Span
from core_ops.trace.network import Network
from core_ops.trace.report import Outcome, write_report
from core_ops.trace.verdicts import Finding, Standard, Verdict, judge, unclamped

Progress = Callable[[int, int], object]  # layers done, of how many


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
    standard = Standard(Precision(precision) if precision else None)
    outcome = _Examination(network, read, standard).run(progress)
    if precision is None and _suggests_float16(outcome):
        relaxed = _Examination(network, read, Standard(Precision.FLOAT16)).run(progress)
        if 4 * len(relaxed.faults) <= len(outcome.faults):
            said = "Most float layers are too far off for float32 but not for float16, so the"
            read.assumptions.append(f"{said} device was taken to compute in float16.")
            outcome = relaxed
    return write_report(network, read, outcome)


def _suggests_float16(outcome: Outcome) -> bool:
    """A device may multiply in float16 and still hand out float32's full precision."""
    floats = [x for x in outcome.findings if x.precision is Precision.FLOAT32]
    faults = sum(finding.verdict is Verdict.FAULT for finding in floats)
    return faults >= 3 and 3 * faults >= len(floats)


class _Examination:
    def __init__(self, network: Network, dump: Dump, standard: Standard) -> None:
        self._network, self._standard = network, standard
        self._dumped, self._values = dump.tensors, dump.values
        self._by_layer: dict[Layer, list[Finding]] = {}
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
                self._standard = replace(self._standard, is_coarse=self._is_coarse())
            self._by_layer[span.last] = self._judge(span, self._standard)
        for layer in layers:
            for finding in self._by_layer[layer]:
                if finding.verdict is Verdict.FAULT:
                    self._clear_readers(finding)
        if progress:
            progress(len(spans), len(spans))
        return Outcome([x for layer in layers for x in self._by_layer[layer]], self._notes)

    def _judge(self, span: Span, standard: Standard) -> list[Finding]:
        try:
            return judge(span, self._dumped, standard)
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

    def _clear_readers(self, fault: Finding) -> None:
        """A wrong tensor is one fault, even if the layers after it saw something else in it.

        They may have read it with the same wrong zero point that it was written with. Or the dump
        is not what they read at all: runtimes leave tensors unwritten, and reuse their memory.
        """
        readers = [
            findings
            for findings in self._by_layer.values()
            if _has_fault(findings) and fault.key in findings[0].span.given
        ]
        position = fault.span.last.position
        others = {key: x for key, x in self._values.items() if key != fault.key}
        is_blank = fault.actual is not None and _is_blank(self._values[fault.key], fault.actual)
        standard = replace(self._standard, is_strict=not is_blank)
        was_bypassed = False
        for findings in readers:
            span = findings[0].span
            if (moved := _with_zero_point_moved(span, fault)) and self._passes(moved, standard):
                note = f"It reads its input with the wrong zero point of operation {position}."
            elif self._passes(self._network.span(span.last, others), standard):
                note = f"It did not read what the dump holds for operation {position}."
                was_bypassed = True
            else:
                continue
            for finding in self._by_layer[span.last]:
                finding.note = note
        if was_bypassed and is_blank:
            self._by_layer[fault.span.last] = [
                finding for finding in self._by_layer[fault.span.last] if finding is not fault
            ]
            self._values = others
            self._notes[position] = "The device left it unwritten; later layers vouch for it."
        elif was_bypassed:
            fault.note = (
                "Later layers got the right values, so the dump may have been taken after this"
                " tensor's memory was reused."
            )

    def _passes(self, span: Span, standard: Standard) -> bool:
        """If so, these findings replace the layer's."""
        try:
            findings = judge(span, self._dumped, standard)
        except OpserveError:
            return False
        if not _has_fault(findings):
            self._by_layer[span.last] = findings
        return not _has_fault(findings)


def _has_fault(findings: Iterable[Finding]) -> bool:
    return any(finding.verdict is Verdict.FAULT for finding in findings)


def _is_blank(operand: Operand, values: Any) -> bool:
    return bool(operand.size) and bool((values == values.flat[0]).all() or np.isnan(values).all())


def _with_zero_point_moved(span: Span, fault: Finding) -> Span | None:
    """The span, reading the faulty tensor with the zero point that its offset suggests."""
    expected, actual = fault.expected, fault.actual
    if not expected or actual is None or fault.wrong is None or not expected.type.is_quantized:
        return None
    ours = np.asarray(expected)
    free = unclamped(ours, actual)
    offset = int(np.median(actual[free].astype(np.int64) - ours[free])) if free.any() else 0
    if not offset:
        return None
    moved = replace(span.given[fault.key], zero_point=expected.zero_point + offset)
    low, high = moved.type.zero_points
    if not low <= moved.zero_point <= high:
        return None
    declared = {fault.key: moved.shaped(moved.shape)}
    layers: Sequence[Layer] = [
        layer.altered(declared) if fault.key in layer.graph.inputs else layer
        for layer in span.layers
    ]
    return Span(tuple(layers[:-1]), layers[-1], {**span.given, fault.key: moved})
