"""Running a stored model on a JPEG or PNG."""

import io

import numpy as np
from pydantic_core import to_json

from core_ops.errors import Invalid
from core_ops.formats.description import metadata
from core_ops.model import Operand
from core_ops.wire import operand_to_json
from core_ops.wire.encoding import Json
from core_ops.wire.operands import with_elements
from service.engine.jobs.models import interface_of
from service.engine.jobs.operations import in_values
from service.engine.pool.job import Chunks, JobResult
from service.protocol import photos
from service.protocol.requests import PhotoQuery


def run_photo(body: memoryview, key: int, query: PhotoQuery, max_pixels: int) -> JobResult[Chunks]:
    interface = interface_of(key)
    graph = interface.program.graph
    if len(graph.inputs) != 1:
        raise Invalid(f"a photo is one input, and the model has {len(graph.inputs)}; send JSON")
    ((name, wanted),) = graph.declared_inputs.items()
    normalization = metadata(graph)["normalization"].get(name)
    with photos.upload(io.BytesIO(body), max_pixels) as photo:
        pixels = photos.as_tensor(photo, wanted, query.span, normalization)
    outputs, level = interface.program.run([with_elements(wanted.shaped(pixels.shape), pixels)])
    described = {name: operand_to_json(x) for name, x in outputs.items()}
    document: Json = {"outputs": described, "feature_level": level}
    document = in_values(document) if query.values else document
    for name, scores in outputs.items():
        labels = interface.labels(name)
        # Any other output that has labels is a map of classes, as a segmenter's is.
        if labels and scores.size == max(scores.shape, default=0):
            document.setdefault("classes", _classes(scores, labels, query.top))
    return JobResult([to_json(document, inf_nan_mode="strings")])


def _classes(output: Operand, labels: tuple[str, ...], top: int) -> list[Json]:
    if output.size != len(labels):  # as with a background class, every label might be one off
        raise Invalid(f"the model has {len(labels):,} labels for {output.size:,} scores")
    scores = (np.asarray(output, np.float64).ravel() - output.zero_point) * (output.scale or 1)
    best = np.argsort(-scores, kind="stable")[:top].tolist()
    return [{"index": i, "label": labels[i], "score": float(scores[i])} for i in best]
