"""Running a model on the files of a form, as `opserve run` does on those of a command line."""

import io
import math
from typing import Any

from pydantic_core import to_json

from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import UNKNOWN, Array, Operand
from core_ops.model.limits import allocate
from core_ops.model.operand import unknown_as_1
from core_ops.trace.files import opened
from core_ops.wire import elements, operand_to_json, parse_json, parse_operand
from core_ops.wire.arrays import as_array
from core_ops.wire.encoding import Json
from core_ops.wire.saving import RAW_SUFFIXES
from service.engine.jobs.answering import (
    check_values,
    in_values,
)
from service.engine.jobs.parsing import parse_arithmetic
from service.protocol import photos
from service.protocol.forms import RunStoredForm
from service.protocol.multipart import Upload
from service.protocol.open_inference.interface import Interface
from service.protocol.readings import given_labels, read
from service.protocol.requests import parse_range
from service.protocol.tensors import as_wanted, completed, from_raw


def photo_inputs(report: Json) -> list[Json]:
    """Those of an inspected model's inputs that look meant for a photo, and what one becomes."""
    found = []
    for described in (x for x in report["inputs"] if x["shape"]):
        name, fields = described["name"], described.keys() - {"index", "name", "constant"}
        wanted = parse_operand({field: described[field] for field in fields}, name)
        if not (layout := photos.likely_layout(wanted)):
            continue
        normalization = report["metadata"]["normalization"].get(name)
        source = photos.range_source(wanted, normalization)
        try:
            span = photos.default_range(wanted, layout.channels, normalization)
        except Invalid:  # a run says what is wrong with the metadata
            span = None
        found.append({"input": name, **layout._asdict(), "range": span, "range_from": source})
    return found


def run(form: RunStoredForm, interface: Interface, max_pixels: int, as_values: bool) -> bytes:
    program = interface.program.signature(form.signature)
    metadata, profile = interface.metadata(form.signature), parse_arithmetic(form.arithmetic)
    declared, span = program.graph.declared_inputs, parse_range(form.range)
    if len(form.input) != len(declared):
        takes = "; ".join(f"{quote(name)}, {operand}" for name, operand in declared.items())
        cause = f"the form has `input` {len(form.input)} times; the model takes {len(declared)}"
        raise Invalid(f"{cause}: {takes}", operand="input")
    labels = given_labels(form.labels.content) if form.labels else ()
    inputs, pictures = {}, []
    for (name, wanted), upload in zip(declared.items(), form.input, strict=True):
        try:
            if (tensor := _tensor(upload, wanted)) is None:
                normalization = metadata["normalization"].get(name)
                with photos.upload(io.BytesIO(upload.content), max_pixels) as photo:
                    pixels = photos.as_tensor(photo, wanted, span, normalization, form.side)
                pictures.append(tensor := as_wanted(pixels, wanted))
        except OpserveError as error:
            error.operand = name
            error.locate(f"input {quote(name)}" if _is_text(upload) else quote(upload.name))
            raise
        inputs[name] = tensor
    if as_values:
        check_values(program.outputs_for(inputs, profile))
    outputs, level = program.run(inputs, profile)
    document: Json = {
        "outputs": {name: operand_to_json(x) for name, x in outputs.items()},
        "feature_level": level,
        "readings": read(outputs, metadata, pictures, labels, form.top).model_dump(),
    }
    return to_json(in_values(document) if as_values else document, inf_nan_mode="strings")


def _is_text(upload: Upload) -> bool:
    """A part that came without a file's name has its field's."""
    return upload.name == "input"


def _tensor(upload: Upload, wanted: Operand) -> Operand | None:
    """None for a file that can only be a photo."""
    if _is_text(upload):
        return as_wanted(_spread(parse_json(upload.content), wanted), wanted)
    content = opened(upload.name, upload.content)
    if not isinstance(content, bytes):
        return as_wanted(content, wanted)
    return from_raw(content, wanted) if upload.name.lower().endswith(RAW_SUFFIXES) else None


def _spread(values: Any, wanted: Operand) -> Array:
    """One number fills the input, and a flat list takes its shape."""
    array = as_array(values)
    shape: Any = (UNKNOWN,) if wanted.shape is UNKNOWN else wanted.shape
    if array.ndim == 0:
        filled = allocate(unknown_as_1(shape), wanted.type.dtype, "the input")
        filled[...] = elements.convert(array, wanted.type).reshape(())
        return filled
    if array.ndim == 1 and math.prod(shape := completed(shape, array.size)) == array.size:
        return array.reshape(shape)
    return array
