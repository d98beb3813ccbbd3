"""The bodies and answers of the routes that inspect, run, trace and compare a model."""

from collections.abc import Iterable

from core_ops import profiles
from core_ops.trace.bounds import Precision
from service.engine.jobs.tools import JSON, REPORT_FORMATS, TRACE_FORMATS, ZIP
from service.protocol.multipart import MEDIA_TYPE
from service.rest.schemas import Json, content, ref


def fields_of(operation: Json) -> list[str]:
    return list(operation["requestBody"]["content"][MEDIA_TYPE]["schema"]["properties"])


def _field(type: str, description: str, **rules: object) -> Json:
    return {"type": type, "description": description, **rules}


def _choice(choices: Iterable[str], description: str) -> Json:
    return _field("string", description, enum=[*map(str, choices)])


def _fields(required: Json, optional: Json) -> Json:
    schema = {"type": "object", "properties": required | optional, "required": list(required)}
    return schema | {"additionalProperties": False}


def _operation(media_type: str, body: Json, answer: str, answers: Json) -> Json:
    return {
        "tags": ["debugging"],
        "requestBody": {"required": True, "content": {media_type: {"schema": body}}},
        "responses": {"200": {"description": answer, "content": answers}},
    }


_FILE = {"type": "string", "format": "binary"}
_OBJECT = {JSON: {"schema": {"type": "object"}}}
_MODEL = {"model": _FILE | {"description": "A .tflite file, or a graph as JSON."}}

_INPUTS = {"inputs": ref("Inputs")}
_ARITHMETIC = {"arithmetic": _choice(profiles.catalogue(), "By default, the model's own.")}
_TRACE_REQUEST = _fields(
    _INPUTS,
    {
        **_ARITHMETIC,
        "tensors": _field(
            "array",
            "Names or indices. By default, the inputs and every operator's outputs.",
            items={"type": ["string", "integer"]},
        ),
        "format": _choice(TRACE_FORMATS, "`raw` is a zip of headerless files and their manifest."),
    },
)
_TRACED = (
    "The tensors, by name under `outputs`, or as an archive.",
    content("GraphResult") | {ZIP: {"schema": _FILE}},
)

_DUMP = {
    "dump": _field(
        "array",
        "An .npz or .zip file, or one .npy, .bin or .raw file for each tensor, named by its index"
        " or name. The model's inputs must be among them.",
        items=_FILE,
    )
}
_COMPARISON = {
    "precision": _choice(Precision, "What float layers are held to. By default, as they look."),
    "layout": _choice(["nhwc", "nchw"], "Of files that cannot say. By default, what fits."),
    "format": _choice(REPORT_FORMATS, "`html` is the report as one page."),
    "reproduce": _field(
        "integer", "Answer with this operation and its inputs, as a graph request.", minimum=0
    ),
}
_COMPARED = (
    "The report, whether or not it has a fault.",
    _OBJECT | {"text/html": {"schema": {"type": "string"}}},
)

INSPECT = _operation(
    MEDIA_TYPE,
    _fields(
        _MODEL,
        {
            "level": _field("integer", "List what blocks this level.", minimum=1, maximum=8),
            "profile": _field("boolean", "Time each operator."),
        },
    ),
    "Its operators, tensors, feature levels and rewrites.",
    _OBJECT,
)
EXECUTE = _operation(
    MEDIA_TYPE,
    _fields(_MODEL | {"request": _fields(_INPUTS, _ARITHMETIC)}, {}),
    "The outputs.",
    content("GraphResult"),
)
TRACE = _operation(MEDIA_TYPE, _fields(_MODEL | {"request": _TRACE_REQUEST}, {}), *_TRACED)
TRACE_STORED = _operation(JSON, _TRACE_REQUEST, *_TRACED)
COMPARE = _operation(MEDIA_TYPE, _fields(_MODEL | _DUMP, _COMPARISON), *_COMPARED)
COMPARE_STORED = _operation(MEDIA_TYPE, _fields(_DUMP, _COMPARISON), *_COMPARED)
