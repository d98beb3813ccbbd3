"""Inspecting, running, tracing and comparing a model in the request, or a stored one."""

from collections.abc import Callable

from service.engine.jobs import tools as tool_jobs
from service.engine.pool.job import Answer, Reply
from service.rest import tool_schemas as bodies
from service.rest.exchange import Exchange
from service.rest.problems import Response
from service.rest.routing import JobRouter
from service.rest.schemas import Json

job_router = JobRouter()


@job_router.route("POST", "/v1/inspect", **bodies.INSPECT)
async def inspect_upload(exchange: Exchange) -> Response:
    """Describe a model as `opserve inspect --json` does. Nothing is stored."""
    return await _with_form(exchange, bodies.INSPECT, tool_jobs.inspect_upload)


@job_router.route("POST", "/v1/execute", **bodies.EXECUTE)
async def execute_upload(exchange: Exchange) -> Response:
    """Load a model and run it once. To run one often, store it."""
    return await _with_form(exchange, bodies.EXECUTE, tool_jobs.run_upload)


@job_router.route("POST", "/v1/trace", **bodies.TRACE)
async def trace_upload(exchange: Exchange) -> Response:
    """Load a model, run it once, and answer with its intermediate tensors."""
    return await _with_form(exchange, bodies.TRACE, tool_jobs.trace_upload)


@job_router.route("POST", "/v1/compare", **bodies.COMPARE)
async def compare_upload(exchange: Exchange) -> Response:
    """Find the layers of a model that a device got wrong, as `opserve compare` does."""
    return await _with_form(exchange, bodies.COMPARE, tool_jobs.compare_upload)


@job_router.route("POST", "/v1/models/{name}/trace", **bodies.TRACE_STORED)
async def trace_model(exchange: Exchange, name: str) -> Response:
    """Run a model's highest version, and answer with its intermediate tensors."""
    return await trace_model_version(exchange, name, None)


@job_router.route("POST", "/v1/models/{name}/versions/{version}/trace", **bodies.TRACE_STORED)
async def trace_model_version(exchange: Exchange, name: str, version: str | None) -> Response:
    """Trace one version of a model."""
    with exchange.engine.models.using(name, version) as model:
        exchange.target = name
        return _response(await exchange.run(tool_jobs.trace_stored, model.key))


@job_router.route("POST", "/v1/models/{name}/compare", **bodies.COMPARE_STORED)
async def compare_model(exchange: Exchange, name: str) -> Response:
    """Find the layers of a model's highest version that a device got wrong."""
    return await compare_model_version(exchange, name, None)


@job_router.route("POST", "/v1/models/{name}/versions/{version}/compare", **bodies.COMPARE_STORED)
async def compare_model_version(exchange: Exchange, name: str, version: str | None) -> Response:
    """Compare one version of a model with a device."""
    with exchange.engine.models.using(name, version) as model:
        exchange.target = name
        job = tool_jobs.compare_stored
        return await _with_form(exchange, bodies.COMPARE_STORED, job, model.key, name)


async def _with_form(
    exchange: Exchange, documented: Json, job: Callable[..., Answer], *arguments: object
) -> Response:
    """The form may have the fields that the route documents, and no others."""
    form = exchange.headers.get(b"content-type", b""), bodies.fields_of(documented)
    return _response(await exchange.run(tool_jobs.with_form, *form, job, *arguments))


def _response(reply: Reply) -> Response:
    return Response(reply.chunks, 200, [(b"content-type", reply.info.encode())])
