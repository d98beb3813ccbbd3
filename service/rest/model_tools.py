"""Inspecting, running, tracing and comparing a model in the request, or a stored one."""

from collections.abc import Callable

from fastapi import APIRouter, Response

from service.engine.jobs import tools as jobs
from service.engine.pool.job import Chunks, JobResult
from service.protocol.answers import ModelResult, ReadResult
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
)
from service.protocol.requests import TraceRequest
from service.rest.exchange import Exchange
from service.rest.schemas import FILE, OBJECT, VALUES, content, takes

router = APIRouter(tags=["debugging"])

_TRACED = content(ModelResult) | {jobs.ZIP: FILE}
_REPORT = OBJECT | {"text/html": {"schema": {"type": "string"}}}
_INSPECT_STORED = takes(InspectStoredForm, OBJECT)
_RUN_STORED = takes(RunStoredForm, ReadResult) | VALUES
_TRACE_STORED = takes(TraceRequest, _TRACED) | VALUES
_COMPARE_STORED = takes(DumpForm, _REPORT) | VALUES


@router.post("/v1/inspect", openapi_extra=takes(InspectForm, OBJECT))
async def inspect_upload(exchange: Exchange) -> Response:
    """Describe a model as `opserve inspect --json` does. Nothing is stored."""
    return await _with_form(exchange, InspectForm, jobs.inspect_upload)


@router.post("/v1/run", openapi_extra=takes(RunForm, ReadResult) | VALUES)
async def run_upload(exchange: Exchange) -> Response:
    """Run a model on files as `opserve run` does, and read its classes, boxes or masks."""
    arguments = exchange.engine.settings.max_pixels, exchange.wire.as_values
    return await _with_form(exchange, RunForm, jobs.run_upload, *arguments)


@router.post("/v1/execute", openapi_extra=takes(ExecuteForm, ModelResult) | VALUES)
async def execute_upload(exchange: Exchange) -> Response:
    """Load a model and run it once. To run one often, store it."""
    return await _with_form(exchange, ExecuteForm, jobs.execute_upload, exchange.wire.as_values)


@router.post("/v1/trace", openapi_extra=takes(TraceForm, _TRACED) | VALUES)
async def trace_upload(exchange: Exchange) -> Response:
    """Load a model, run it once, and answer with its intermediate tensors."""
    return await _with_form(exchange, TraceForm, jobs.trace_upload, exchange.wire.as_values)


@router.post("/v1/compare", openapi_extra=takes(CompareForm, _REPORT) | VALUES)
async def compare_upload(exchange: Exchange) -> Response:
    """Find the layers of a model that a device got wrong, as `opserve compare` does."""
    return await _with_form(exchange, CompareForm, jobs.compare_upload, exchange.wire.as_values)


@router.post("/v1/models/{name}/inspect", openapi_extra=_INSPECT_STORED)
async def inspect_model(exchange: Exchange, name: str) -> Response:
    """Describe a model's highest version, layer by layer."""
    return await inspect_model_version(exchange, name, "")


@router.post("/v1/models/{name}/versions/{version}/inspect", openapi_extra=_INSPECT_STORED)
async def inspect_model_version(exchange: Exchange, name: str, version: str) -> Response:
    """Inspect one version of a model."""
    with exchange.using(name, version) as model:
        return await _with_form(exchange, InspectStoredForm, jobs.inspect_stored, model.snapshot)


@router.post("/v1/models/{name}/run", openapi_extra=_RUN_STORED)
async def run_model(exchange: Exchange, name: str) -> Response:
    """Run a model's highest version on files, and read its classes, boxes or masks."""
    return await run_model_version(exchange, name, "")


@router.post("/v1/models/{name}/versions/{version}/run", openapi_extra=_RUN_STORED)
async def run_model_version(exchange: Exchange, name: str, version: str) -> Response:
    """Run one version of a model on files."""
    with exchange.using(name, version) as model:
        arguments = model.key, exchange.engine.settings.max_pixels, exchange.wire.as_values
        return await _with_form(exchange, RunStoredForm, jobs.run_stored, *arguments)


@router.post("/v1/models/{name}/trace", openapi_extra=_TRACE_STORED)
async def trace_model(exchange: Exchange, name: str) -> Response:
    """Run a model's highest version, and answer with its intermediate tensors."""
    return await trace_model_version(exchange, name, "")


@router.post("/v1/models/{name}/versions/{version}/trace", openapi_extra=_TRACE_STORED)
async def trace_model_version(exchange: Exchange, name: str, version: str) -> Response:
    """Trace one version of a model."""
    with exchange.using(name, version) as model:
        as_values = exchange.wire.as_values
        return exchange.respond(*await exchange.run(jobs.trace_stored, model.key, as_values))


@router.post("/v1/models/{name}/compare", openapi_extra=_COMPARE_STORED)
async def compare_model(exchange: Exchange, name: str) -> Response:
    """Find the layers of a model's highest version that a device got wrong."""
    return await compare_model_version(exchange, name, "")


@router.post("/v1/models/{name}/versions/{version}/compare", openapi_extra=_COMPARE_STORED)
async def compare_model_version(exchange: Exchange, name: str, version: str) -> Response:
    """Compare one version of a model with a device."""
    with exchange.using(name, version) as model:
        arguments = model.key, name, exchange.wire.as_values
        return await _with_form(exchange, DumpForm, jobs.compare_stored, *arguments)


async def _with_form(
    exchange: Exchange, form: type[Form], job: Callable[..., JobResult[Chunks]], *arguments: object
) -> Response:
    content_type = exchange.header(b"content-type", b"")
    return exchange.respond(
        *await exchange.run(jobs.with_form, content_type, form, job, *arguments)
    )
