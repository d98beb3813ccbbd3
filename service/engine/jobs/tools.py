"""The jobs that inspect, run, trace and compare a model: a stored one, or one in the request.

Each answer's `info` is its media type.
"""

import gc
import io
import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import to_json

from core_ops import formats, trace
from core_ops.errors import Invalid, OpserveError, either, quote
from core_ops.runtime.program import Inputs
from core_ops.trace import Network
from core_ops.wire import parse_inputs
from service.engine import host
from service.engine.jobs import models as model_jobs
from service.engine.jobs.operations import (
    Request,
    Spelling,
    answer,
    in_values,
    parse_arithmetic,
    parse_request,
)
from service.engine.pool.job import Chunks, JobResult
from service.protocol.forms import (
    CompareForm,
    DumpForm,
    ExecuteForm,
    Form,
    InspectForm,
    TraceForm,
    lacking,
)
from service.protocol.multipart import Upload
from service.protocol.requests import TRACE_FORMATS, ModelRequest, TraceRequest, Wire
from service.web import report_html

JSON, HTML, ZIP = "application/json", "text/html; charset=utf-8", "application/zip"


def with_form(
    body: memoryview,
    content_type: bytes,
    form: type[Form],
    job: Callable[..., JobResult[Chunks]],
    *arguments: object,
) -> JobResult[Chunks]:
    """`job(form, *arguments)`, and then the memory of its files and plans goes back."""
    try:
        return job(form.read(body, content_type), *arguments)
    finally:
        gc.collect()  # plans have cycles, and too few objects to prompt a collection
        host.release_freed_memory()


def inspect_upload(form: InspectForm) -> JobResult[Chunks]:
    return _json(formats.inspect(form.model.content, form.level, form.profile))


def run_upload(form: ExecuteForm, as_values: bool) -> JobResult[Chunks]:
    request, spelling = _parse(ModelRequest, memoryview(form.request.content), as_values)
    network = _uploaded(form.model)
    result = network.program.run(_inputs(request, network), parse_arithmetic(request.arithmetic))
    return JobResult(answer(*result, spelling).chunks, JSON)


def trace_upload(form: TraceForm, as_values: bool) -> JobResult[Chunks]:
    return _trace(memoryview(form.request.content), _uploaded(form.model), as_values)


def trace_stored(body: memoryview, key: int, as_values: bool) -> JobResult[Chunks]:
    return _trace(body, _stored(key), as_values)


def compare_upload(form: CompareForm, as_values: bool) -> JobResult[Chunks]:
    return _compare(form, _uploaded(form.model), form.model.name, as_values)


def compare_stored(form: DumpForm, key: int, name: str, as_values: bool) -> JobResult[Chunks]:
    return _compare(form, _stored(key), name, as_values)


def _parse(model: type[Request], body: memoryview, as_values: bool) -> tuple[Request, Spelling]:
    """These routes answer without binary tensors, even if asked for them."""
    request, _ = parse_request(model, body, Wire())
    return request, Spelling.VALUES if as_values else Spelling.BASE64


def _uploaded(model: Upload) -> Network:
    try:
        return Network.read(model.content)
    except OpserveError as error:
        error.locate(quote(model.name))
        raise


def _stored(key: int) -> Network:
    return Network(model_jobs.held(key))


def _inputs(request: ModelRequest, network: Network) -> Inputs:
    return parse_inputs(model_jobs.with_quantization(request.inputs, network.graph))


def _trace(body: memoryview, network: Network, as_values: bool) -> JobResult[Chunks]:
    request, spelling = _parse(TraceRequest, body, as_values)
    if request.format not in TRACE_FORMATS:
        cause = f"`format` is {quote(request.format)}; use {either(TRACE_FORMATS)}"
        raise Invalid(cause, operand="format")
    traced, _ = trace.trace(
        network, _inputs(request, network), request.tensors, request.arithmetic, {}
    )
    if request.format == "json":
        level = network.program.plan(parse_arithmetic(request.arithmetic)).level
        return JobResult(answer(traced, level, spelling).chunks, JSON)
    return JobResult([traced.npz() if request.format == "npz" else _zipped(traced.files())], ZIP)


def _zipped(files: Mapping[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def _compare(
    form: DumpForm, network: Network, model_name: str, as_values: bool
) -> JobResult[Chunks]:
    if not form.dump:
        raise lacking("dump")
    precision, layout = form.precision, form.layout
    is_html, operation = form.format == "html", form.reproduce
    if is_html and operation is not None:
        raise Invalid("`reproduce` answers with JSON; leave out `format`", operand="format")
    files: dict[str, bytes] = {}
    for name, content in form.dump:
        if name in files:
            raise Invalid(f"two files of `dump` are called {quote(name)}; keep one", operand="dump")
        files[name] = content
    report = trace.compare(network, files, None, precision, layout)
    if operation is not None:
        baseline = report["baseline"]
        request = trace.reproduce(network, files, operation, baseline, precision, layout)
        if as_values:
            return JobResult([to_json(in_values(request), inf_nan_mode="strings")], JSON)
        return _json(request)
    if not is_html:
        return _json(report)
    dump_name = next(iter(files)) if len(files) == 1 else f"{len(files)} files"
    return JobResult([report_html(report, model_name, dump_name).encode()], HTML)


def _json(document: Mapping[str, Any]) -> JobResult[Chunks]:
    return JobResult([json.dumps(document, separators=(",", ":")).encode()], JSON)
