"""The jobs that inspect, run, trace and compare a model: a stored one, or one in the request.

Each answer's `info` is its media type.
"""

import gc
import io
import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import StrictInt, StrictStr

from core_ops import formats, trace
from core_ops.errors import Invalid, OpserveError, either, quote
from core_ops.runtime.program import Inputs
from core_ops.trace import Network
from core_ops.wire import parse_inputs
from service.engine import host
from service.engine.jobs import models as model_jobs
from service.engine.jobs.models import ModelRequest
from service.engine.jobs.operations import encode_result, parse_arithmetic, parse_request
from service.engine.pool.job import Answer
from service.protocol.multipart import Form
from service.web import report_html

JSON, HTML, ZIP = "application/json", "text/html; charset=utf-8", "application/zip"
TRACE_FORMATS, REPORT_FORMATS = ("json", "npz", "raw"), ("json", "html")


class TraceRequest(ModelRequest):
    tensors: list[StrictInt | StrictStr] | None = None
    format: StrictStr = "json"


def with_form(
    body: memoryview,
    content_type: bytes,
    fields: list[str],
    job: Callable[..., Answer],
    *arguments: object,
) -> Answer:
    """`job(form, *arguments)`, and then the memory of its files and plans goes back."""
    try:
        return job(Form(body, content_type, fields), *arguments)
    finally:
        gc.collect()  # plans have cycles, and too few objects to prompt a collection
        host.release_freed_memory()


def inspect_upload(form: Form) -> Answer:
    level, profile = form.integer("level"), form.choice("profile", ("true", "false")) == "true"
    return _json(formats.inspect(form.file("model").content, level, profile))


def run_upload(form: Form) -> Answer:
    request = parse_request(ModelRequest, memoryview(form.file("request").content))
    network = _uploaded(form)
    result = network.program.run(_inputs(request, network), parse_arithmetic(request.arithmetic))
    return Answer(encode_result(*result), JSON)


def trace_upload(form: Form) -> Answer:
    return _trace(memoryview(form.file("request").content), _uploaded(form))


def trace_stored(body: memoryview, key: int) -> Answer:
    return _trace(body, _stored(key))


def compare_upload(form: Form) -> Answer:
    return _compare(form, _uploaded(form), form.file("model").name)


def compare_stored(form: Form, key: int, name: str) -> Answer:
    return _compare(form, _stored(key), name)


def _uploaded(form: Form) -> Network:
    name, content = form.file("model")
    try:
        return Network.read(content)
    except OpserveError as error:
        error.locate(quote(name))
        raise


def _stored(key: int) -> Network:
    return Network(model_jobs.held(key))


def _inputs(request: ModelRequest, network: Network) -> Inputs:
    return parse_inputs(model_jobs.with_quantization(request.inputs, network.graph))


def _trace(body: memoryview, network: Network) -> Answer:
    request = parse_request(TraceRequest, body)
    if request.format not in TRACE_FORMATS:
        cause = f"`format` is {quote(request.format)}; use {either(TRACE_FORMATS)}"
        raise Invalid(cause, operand="format")
    traced = trace.trace(network, _inputs(request, network), request.tensors, request.arithmetic)
    if request.format == "json":
        level = network.program.plan(parse_arithmetic(request.arithmetic)).level
        return Answer(encode_result(traced, level), JSON)
    return Answer([traced.npz() if request.format == "npz" else _zipped(traced.files())], ZIP)


def _zipped(files: Mapping[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def _compare(form: Form, network: Network, model_name: str) -> Answer:
    precision, layout = form.text("precision"), form.text("layout")
    is_html, operation = form.choice("format", REPORT_FORMATS) == "html", form.integer("reproduce")
    if is_html and operation is not None:
        raise Invalid("`reproduce` answers with JSON; leave out `format`", operand="format")
    files: dict[str, bytes] = {}
    for name, content in form.files("dump"):
        if name in files:
            raise Invalid(f"two files of `dump` are called {quote(name)}; keep one", operand="dump")
        files[name] = content
    report = trace.compare(network, files, None, precision, layout)
    if operation is not None:
        baseline = report["baseline"]
        return _json(trace.reproduce(network, files, operation, baseline, precision, layout))
    if not is_html:
        return _json(report)
    dump_name = next(iter(files)) if len(files) == 1 else f"{len(files)} files"
    return Answer([report_html(report, model_name, dump_name).encode()], HTML)


def _json(document: Mapping[str, Any]) -> Answer:
    return Answer([json.dumps(document, separators=(",", ":")).encode()], JSON)
