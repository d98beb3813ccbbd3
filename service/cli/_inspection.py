"""The report of `opserve inspect`, as plain text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from core_ops.wire.encoding import Json
from service.cli._messages import printable

_SHORT_TYPES = {
    "QUANT8_ASYMM": "q-uint8",
    "QUANT8_ASYMM_SIGNED": "q-int8",
    "QUANT8_SYMM_PER_CHANNEL": "q-int8",
    "QUANT16_SYMM": "q-int16",
    "BOOL8": "bool",
}


def as_text(report: Json) -> str:
    operators, level = report["operators"], report["level"]
    blocked = "Outside NNAPI" if level is None else f"What blocks feature level {level}"
    sections = {
        "Inputs": list(map(_named, report["inputs"])),
        "Outputs": list(map(_named, report["outputs"])),
        "State, kept from call to call": list(map(_named, report["state"])),
        "Signatures": [line for x in report["signatures"] for line in _signature(x)],
        "Metadata": list(_metadata(report["metadata"])),
        "Operators": list(_table(report)),
        blocked: _grouped((x, _blocking(x)) for x in report["blockers"]),
        "Rewrites": _grouped((x, what) for x in operators for what in x["rewrites"]),
        "Suspicious quantization": _grouped((x, x["detail"]) for x in report["suspicious"]),
        "Warnings": report["warnings"],
    }
    if level is not None and not sections[blocked]:
        sections[blocked] = ["nothing"]
    parts = [
        "\n  ".join([title, *map(printable, lines)]) for title, lines in sections.items() if lines
    ]
    return "\n\n".join([*parts, _summary(report)])


def _named(tensor: Json) -> str:
    return f"{tensor['name']!r}: {_tensor(tensor)}"


def _signature(signature: Json) -> Iterator[str]:
    yield repr(signature["name"])
    yield from (f"  input {_named(x)}" for x in signature["inputs"])
    yield from (f"  output {_named(x)}" for x in signature["outputs"])
    yield from (f"  cannot run: {cause}" for cause in signature["unsupported"])


def _metadata(metadata: Json) -> Iterator[str]:
    yield from (f"{field}: {text}" for field, text in metadata.items() if isinstance(text, str))
    if metadata["files"]:
        yield f"packed files: {', '.join(metadata['files'])}"
    for name, wanted in metadata["normalization"].items():
        mean, std = (", ".join(f"{x:g}" for x in wanted[field]) for field in ("mean", "std"))
        yield f"{name!r} is normalized with mean {mean} and std {std}"
    for name, labels in (metadata["labels"] | metadata["value_labels"]).items():
        first = ", ".join(labels[:3]) + ", ..." * (len(labels) > 3)
        yield f"{name!r} has {len(labels):,} labels: {first}"


def _summary(report: Json) -> str:
    level = report["feature_level"]
    facts = [
        f"{len(report['operators'])} operators",
        f"NNAPI feature level {level}" if level else "outside NNAPI",
        f"file {report['file_bytes']:,} bytes",
    ]
    if report["state"]:
        facts.insert(1, "has state")
    if report["arena_bytes"] is not None:
        facts.append(f"arena {report['arena_bytes']:,} bytes")
    if seconds := sum(x["seconds"] or 0 for x in report["operators"]):
        facts.append(f"{seconds * 1e3:.3f} ms a run")
    return ", ".join(facts)


def _blocking(blocker: Json) -> str:
    level, cause = blocker["feature_level"], blocker["level_cause"]
    return f"level {level}: {cause}" if level else str(cause)


def _grouped(remarks: Iterable[tuple[Json, str]]) -> list[str]:
    """One line for each thing said of a kind of operator."""
    positions = defaultdict(list)
    for operator, remark in remarks:
        positions[operator["op"], remark].append(str(operator["position"]))
    return [f"{op} {', '.join(at)}: {remark}" for (op, remark), at in positions.items()]


def _tensor(tensor: Json) -> str:
    type = tensor["type"].removeprefix("TENSOR_")
    shape = "x".join("?" if size is None else str(size) for size in tensor.get("shape", [None]))
    text = f"{_SHORT_TYPES.get(type, type.lower())} {shape}"
    if scales := tensor.get("channel_scales"):
        return f"{text} scales {min(scales):.3g}..{max(scales):.3g}"
    if "scale" in tensor:
        return f"{text} scale {tensor['scale']:.4g} zero {tensor['zero_point']}"
    return text


def _table(report: Json) -> Iterator[str]:
    operators, tensors = report["operators"], report["tensors"]
    total = sum(x["seconds"] or 0 for x in operators)
    rows = [["#", "operator", "level", *["µs", "share"] * bool(total), "inputs", "outputs"]]
    for operator in operators:
        shown = [tensors[index] for index in operator["inputs"] if index is not None]
        shown = [x for x in shown if not x["constant"] or x["index"] in operator["weights"]]
        level = "refused" if operator["unsupported"] else str(operator["feature_level"] or "-")
        seconds = operator["seconds"]
        timing = [f"{seconds * 1e6:.1f}", f"{seconds / total:.1%}"] if total else []
        inputs = list(map(_tensor, shown)) or ["constants"]
        outputs = [_tensor(tensors[index]) for index in operator["outputs"]]
        first = [str(operator["position"]), operator["op"], level, *timing]
        for line in range(max(len(inputs), len(outputs))):
            lead = [""] * len(first) if line else first
            rows.append([*lead, _at(inputs, line), _at(outputs, line)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _at(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""
