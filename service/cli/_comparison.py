"""A comparison's report, for a terminal."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from core_ops import profiles
from core_ops.errors import quote

Json = Mapping[str, Any]

_HEADINGS = "#", "operator", "isolated", "accumulated", "verdict"


def as_text(report: Json, saved: Mapping[int, Path]) -> str:
    """The conclusion comes last, where a long table leaves it on the screen.

    A doubt that the dump is of this model at all also comes first.
    """
    # Only what was checked or is in doubt; a float16 model has a constant layer for each weight.
    layers = [x for x in report["layers"] if x["spans"] or (x["tensor"] and x["tensor"]["file"])]
    layers = [x for x in layers if x["spans"] or x["note"]]
    rows = [_HEADINGS, *(_row(layer, report["baseline"]) for layer in layers)]
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    template = "{:>{}}  {:<{}}  {:>{}}  {:>{}}  {}"
    lines = [
        template.format(*(x for pair in zip(row, widths, strict=False) for x in pair), row[-1])
        for row in rows
    ]
    if report["doubt"]:
        lines[:0] = report["doubt"], ""
    lines += ["", *_legend(layers, report["reference"])]
    if report["assumptions"]:
        lines += ["", "Assumed:", *(f"  {sentence}" for sentence in report["assumptions"])]
    for layer in layers:
        if layer["fault"]:
            lines += ["", *_details(layer, saved.get(layer["operation"]))]
    return "\n".join([*lines, "", report["summary"]])


def _row(layer: Json, baseline: str) -> tuple[str, ...]:
    verdict = layer["verdict"]
    if verdict == "exact":
        names = layer["exact_under"]
        if len(names) == len(profiles.catalogue()):
            names = ["every profile"]
        verdict += f" ({baseline if baseline in names else ', '.join(names)})"
    elif verdict == "fault":
        verdict = f"FAULT ({layer['fault']['kind'].replace('_', ' ')})"
    elif verdict == "unchecked":
        verdict += f": {layer['note']}"
    if len(layer["spans"]) > 1:
        verdict += f", across {len(layer['spans']) - 1} not in the dump"
    sizes = (_size(layer[column], layer["unit"]) for column in ("isolated", "accumulated"))
    return str(layer["operation"]), layer["op"], *sizes, verdict


def _size(difference: Json | None, unit: str) -> str:
    if difference is None:
        return "-"
    return f"{difference['max']:.1e}" if unit == "relative" else str(difference["max"])


def _legend(layers: list[Json], reference: str) -> Iterator[str]:
    units = {"steps": "in steps", "relative": "for floats as a share of the tensor's largest value"}
    used = [text for unit, text in units.items() if any(x["unit"] == unit for x in layers)]
    yield f"Each figure is the largest difference, {', and '.join(used)}."
    yield "Isolated: recomputed from the device's own inputs, under the nearest profile."
    yield f"Accumulated: from a whole run under {reference}."


def _details(layer: Json, request: Path | None) -> Iterator[str]:
    fault, tensor = layer["fault"], layer["tensor"]
    yield (
        f"Operation {layer['operation']} ({layer['op']}), tensor {tensor['index']}"
        f" {quote(tensor['name'])}, from {quote(tensor['file'])}:"
    )
    yield f"  {fault['cause']}"
    yield from (
        f"  {sentence}" for sentence in (" ".join(fault["where"]), layer["note"]) if sentence
    )
    for sample in fault["samples"][:1]:
        yield f"  At {sample['index']} it has {sample['device']} for {sample['expected']}."
    if request:
        yield f"  {request} reproduces it, as a body for POST /v1/graphs/execute."
