"""Running a stored model on a JPEG or PNG."""

import io

from pydantic_core import to_json

from core_ops.errors import Invalid
from core_ops.wire import operand_to_json
from core_ops.wire.encoding import Json
from core_ops.wire.operands import with_elements
from service.engine.jobs.answering import (
    check_values,
    in_values,
)
from service.engine.jobs.models import interface_of
from service.engine.pool.job import Chunks, JobResult
from service.protocol import photos
from service.protocol.readings import read
from service.protocol.requests import PhotoQuery


def run_photo(body: memoryview, key: int, query: PhotoQuery, max_pixels: int) -> JobResult[Chunks]:
    interface = interface_of(key)
    graph = interface.program.graph
    if len(graph.inputs) != 1:
        raise Invalid(f"a photo is one input, and the model has {len(graph.inputs)}; send JSON")
    ((name, wanted),) = graph.declared_inputs.items()
    facts = interface.metadata()
    normalization = facts["normalization"].get(name)
    with photos.upload(io.BytesIO(body), max_pixels) as photo:
        pixels = photos.as_tensor(photo, wanted, query.span, normalization)
    given = with_elements(wanted.shaped(pixels.shape), pixels)
    if query.values:
        check_values(interface.program.outputs_for([given]))
    outputs, level = interface.program.run([given])
    described = {name: operand_to_json(x) for name, x in outputs.items()}
    document: Json = {"outputs": described, "feature_level": level}
    document = in_values(document) if query.values else document
    readings = read(outputs, {"labels": facts["labels"]}, (), (), query.top, most_rows=1)
    if readings.warnings:  # as with a background class, every label might be one off
        raise Invalid(readings.warnings[0])
    if labelled := [x.classes for x in readings.rankings if x.classes[0].label is not None]:
        document["classes"] = labelled[0]
    return JobResult([to_json(document, inf_nan_mode="strings")])
