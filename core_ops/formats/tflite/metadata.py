"""A file's `TFLITE_METADATA` and packed files. None of it changes what the model computes.

metadata_schema.json has the fields that are read, of the TFLite Support library's schema.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from core_ops.errors import Malformed, quote
from core_ops.formats.tflite.archive import Archive
from core_ops.formats.tflite.flatbuffer import Reader, Table, defaults
from core_ops.model import Array, Graph, is_known
from core_ops.model.metadata import Metadata, Normalization, parse_labels

Warn = Callable[[str], None]

_AXIS_LABELS, _VALUE_LABELS = 2, 3  # types of files
_ABOUT = "name", "description", "version", "author", "license"
_LABELS_FILE = re.compile(r"(?i)[^/]*label[^/]*\.txt")
_MOST_LABEL_FILES = 16


def with_metadata(graph: Graph, buffer: Array | None, data: memoryview) -> Graph:
    """For the first subgraph. Metadata that makes no sense is left out, with a warning."""
    warnings: list[str] = []
    archive, model = Archive(data), _model_table(buffer, warnings.append)
    subgraph = model["subgraphs"][0] if model["subgraphs"] else defaults("SubGraphMetadata")
    inputs = _paired(graph.inputs, subgraph["inputs"], "inputs", warnings.append)
    outputs = _paired(graph.outputs, subgraph["outputs"], "outputs", warnings.append)

    @cache
    def labels_in(name: str) -> tuple[str, ...]:
        if labels_in.cache_info().currsize >= _MOST_LABEL_FILES:
            return ()
        if (content := archive.read(name)) is None:
            warnings.append(f"the metadata names the labels {quote(name)}, which are not packed")
        return parse_labels(content or b"")

    def labels_of(type: int) -> dict[str, tuple[str, ...]]:
        files = [(key, name) for key, table in outputs if (name := _first_file(table, type))]
        return {key: labels for key, name in files if (labels := labels_in(name))}

    labels, value_labels = labels_of(_AXIS_LABELS), labels_of(_VALUE_LABELS)
    unclaimed = [name for name in archive.names if _LABELS_FILE.fullmatch(name)]
    if not labels and not value_labels and len(unclaimed) == 1:
        found, shapes = labels_in(unclaimed[0]), graph.stated_shapes
        widths = {key: shape[-1] for key, shape in shapes.items() if is_known(shape[-1])}
        labels = {key: found for key, width in widths.items() if width == len(found) > 0}
    metadata = Metadata(
        about={field: model[field] for field in _ABOUT if model[field]},
        files=archive.names,
        normalization=dict(_normalizations(inputs, warnings.append)),
        labels=labels,
        value_labels=value_labels,
    )
    return replace(graph, metadata=metadata, warnings=(*graph.warnings, *warnings))


def _model_table(buffer: Array | None, warn: Warn) -> Table:
    if buffer is not None:
        try:
            if bytes(buffer[4:8]) == b"M001":
                return Reader(buffer.data).root("ModelMetadata")
            warn("the metadata is not of version M001, and is left out")
        except Malformed:
            warn("the metadata is damaged, and is left out")
    return dict(defaults("ModelMetadata"))


def _paired(
    keys: Sequence[str], tables: Sequence[Table], side: str, warn: Warn
) -> list[tuple[str, Table]]:
    if len(tables) == len(keys):
        return list(zip(keys, tables, strict=True))
    if tables:
        warn(f"the metadata has {len(tables)} {side} for {len(keys)}, and they are left out")
    return []


def _first_file(tensor: Table, type: int) -> str | None:
    """Any others are in other languages."""
    return next((file["name"] for file in tensor["files"] if file["type"] == type), None)


def _normalizations(
    inputs: Sequence[tuple[str, Table]], warn: Warn
) -> Iterator[tuple[str, Normalization]]:
    for key, table in inputs:
        units = [x["options"] for x in table["process_units"] if x["options"]]
        if not units:
            continue
        mean, std = units[0]["mean"], units[0]["std"]
        agree = mean and std and (len(mean) == len(std) or 1 in (len(mean), len(std)))
        if agree and all(std) and all(map(math.isfinite, mean + std)):
            yield key, Normalization(mean, std)
        else:
            warn(f"the metadata's normalization of {quote(key)} cannot be used, and is left out")
