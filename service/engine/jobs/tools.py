"""The jobs that inspect, run, trace and compare a model: a stored one, or one in the request.

Each answer's `info` is its media type.
"""

import gc
import io
import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from core_ops import formats, trace
from core_ops.errors import Invalid, OpserveError, Unavailable, either, quote
from core_ops.model.limits import RESERVE
from core_ops.runtime.program import Program
from core_ops.trace import Network
from service.engine import host
from service.engine.jobs import models as model_jobs
from service.engine.jobs import runs
from service.engine.jobs.answering import (
    TensorFormat,
    answer,
    check_values,
    in_values,
)
from service.engine.jobs.parsing import Request, parse_arithmetic, parse_request
from service.engine.pool.job import Chunks, JobResult
from service.engine.snapshots import Snapshot
from service.protocol.forms import (
    CompareForm,
    DumpForm,
    ExecuteForm,
    Form,
    InspectForm,
    InspectStoredForm,
    RunForm,
    RunStoredForm,
    TraceForm,
    lacking,
)
from service.protocol.multipart import Upload
from service.protocol.open_inference.interface import Interface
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
    return _inspect(form, form.model.content, None)


def inspect_stored(form: InspectStoredForm, snapshot: Snapshot | None) -> JobResult[Chunks]:
    """From the bytes that are served, whatever has become of the model's file."""
    if not snapshot or not snapshot.file.is_file():
        raise Unavailable("the server has no copy of the model's file on disk; upload it")
    folder = snapshot.external if snapshot.origin else None
    RESERVE.get()(snapshot.file.stat().st_size)
    return _inspect(form, snapshot.file.read_bytes(), folder)


def _inspect(form: InspectStoredForm, content: bytes, folder: Path | None) -> JobResult[Chunks]:
    report = formats.inspect(content, form.level, form.profile, folder, form.signature)
    return _json(report | {"photos": [] if report["unsupported"] else runs.photo_inputs(report)})


def run_upload(form: RunForm, max_pixels: int, as_values: bool) -> JobResult[Chunks]:
    program = _uploaded(form.model, form.signature)
    return JobResult([runs.run(form, Interface(program), max_pixels, as_values)], JSON)


def run_stored(
    form: RunStoredForm, key: int, max_pixels: int, as_values: bool
) -> JobResult[Chunks]:
    return JobResult([runs.run(form, model_jobs.interface_of(key), max_pixels, as_values)], JSON)


def execute_upload(form: ExecuteForm, as_values: bool) -> JobResult[Chunks]:
    request, tensor_format = _parse(ModelRequest, memoryview(form.request.content), as_values)
    program = _uploaded(form.model, request.signature)
    return JobResult(model_jobs.execute(program, request, tensor_format).chunks, JSON)


def trace_upload(form: TraceForm, as_values: bool) -> JobResult[Chunks]:
    request, tensor_format = _parse(TraceRequest, memoryview(form.request.content), as_values)
    return _trace(_uploaded(form.model, request.signature), request, tensor_format)


def trace_stored(body: memoryview, key: int, as_values: bool) -> JobResult[Chunks]:
    return _trace(model_jobs.program_of(key), *_parse(TraceRequest, body, as_values))


def compare_upload(form: CompareForm, as_values: bool) -> JobResult[Chunks]:
    return _compare(form, _uploaded(form.model, form.signature), form.model.name, as_values)


def compare_stored(form: DumpForm, key: int, name: str, as_values: bool) -> JobResult[Chunks]:
    return _compare(form, model_jobs.program_of(key), name, as_values)


def _parse(model: type[Request], body: memoryview, as_values: bool) -> tuple[Request, TensorFormat]:
    """These routes answer without binary tensors, even if asked for them."""
    request, _ = parse_request(model, body, Wire())
    return request, TensorFormat.VALUES if as_values else TensorFormat.BASE64


def _uploaded(model: Upload, signature: str | None) -> Program:
    """Only the signature that is asked for has to be one that can run."""
    try:
        graph = formats.translate(model.content).graph
        graph.runnable(signature)
        program = Program(graph)
        Network(program.signature(signature))  # checks it
    except OpserveError as error:
        error.locate(quote(model.name))
        raise
    return program


def _trace(
    program: Program, request: TraceRequest, tensor_format: TensorFormat
) -> JobResult[Chunks]:
    if request.format not in TRACE_FORMATS:
        cause = f"`format` is {quote(request.format)}; use {either(TRACE_FORMATS)}"
        raise Invalid(cause, operand="format")
    network = Network(program.signature(request.signature))
    graph = network.program.graph
    inputs, before = model_jobs.inputs_of(request, graph), model_jobs.state_of(request, graph)
    if tensor_format is TensorFormat.VALUES and request.format == "json":
        chosen = trace.choose(network, request.tensors, before)
        check_values(network.operands[tensor.key] for tensor in chosen)
    traced, after = trace.trace(network, inputs, request.tensors, request.arithmetic, before)
    if request.format == "json":
        level = network.program.plan(parse_arithmetic(request.arithmetic)).level
        state = None if request.state is None else after
        return JobResult(answer(traced, level, tensor_format, state).chunks, JSON)
    return JobResult([traced.npz() if request.format == "npz" else _zipped(traced.files())], ZIP)


def _zipped(files: Mapping[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def _compare(
    form: DumpForm, program: Program, model_name: str, as_values: bool
) -> JobResult[Chunks]:
    network = Network(program.signature(form.signature))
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
