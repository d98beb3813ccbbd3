"""/v2: the Open Inference Protocol, with Triton's binary, configuration and repository parts."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic_core import to_json

from core_ops.errors import Invalid, TooLarge, Unavailable, quote
from core_ops.wire import parse_json
from service.engine.admission import SMALL
from service.engine.open_inference import jobs, metadata, repository
from service.engine.pool.job import Reply
from service.engine.store import ModelStore
from service.protocol.bodies import inflate
from service.rest.exchange import Exchange, framed
from service.rest.models import guard_change
from service.rest.problems import Response
from service.rest.routing import JobRouter, exchange_of
from service.rest.schemas import takes

TAG = "open inference"

router = APIRouter(tags=[TAG])
job_router = JobRouter()

_MODEL = "/v2/models/{name}"
_VERSION = "/v2/models/{name}/versions/{version}"
_INFER = {"tags": [TAG], **takes("InferenceRequest", "InferenceResponse")}
_REPOSITORY = {"tags": [TAG], "responses": {"200": {"description": "Success."}}}
_ENCODINGS = {b"gzip": "gzip", b"deflate": "deflate"}


def _store(request: Request) -> ModelStore:
    return exchange_of(request.scope).engine.models


@router.get("/v2")
async def server_metadata() -> dict[str, Any]:
    """The server's name, version and extensions."""
    return metadata.of_server()


@router.get(_MODEL)
async def model_metadata(request: Request, name: str) -> dict[str, Any]:
    """A model's versions, and the inputs and outputs of the one that is served by default."""
    return await model_version_metadata(request, name, "")


@router.get(_VERSION)
async def model_version_metadata(request: Request, name: str, version: str) -> dict[str, Any]:
    """One version's inputs and outputs."""
    return metadata.of_model(_store(request), name, version)


@router.get(f"{_MODEL}/config")
async def model_config(request: Request, name: str) -> dict[str, Any]:
    """The metadata in the form of Triton's model configuration."""
    return await model_version_config(request, name, "")


@router.get(f"{_VERSION}/config")
async def model_version_config(request: Request, name: str, version: str) -> dict[str, Any]:
    """The same for one version."""
    return metadata.config(_store(request), name, version)


@router.get(f"{_MODEL}/ready")
async def model_ready(request: Request, name: str) -> dict[str, Any]:
    """Answers 200 if the model can run, and 503 if it is loading, broken or unloaded."""
    return await model_version_ready(request, name, "")


@router.get(f"{_VERSION}/ready")
async def model_version_ready(request: Request, name: str, version: str) -> dict[str, Any]:
    """The same for one version."""
    if cause := exchange_of(request.scope).engine.model_not_ready_because(name, version):
        raise Unavailable(f"model {quote(name)} is not ready: {cause}")
    return {"name": name, "ready": True}


@job_router.route("POST", f"{_MODEL}/infer", **_INFER)
async def infer(exchange: Exchange, name: str) -> Response:
    """Run a model's highest version, on JSON or binary tensors."""
    return await infer_version(exchange, name, "")


@job_router.route("POST", f"{_VERSION}/infer", **_INFER)
async def infer_version(exchange: Exchange, name: str, version: str) -> Response:
    """Run one version of a model."""
    # HTTP libraries list every encoding unasked, and compressing can cost more than the model.
    asked = _ENCODINGS.get(exchange.headers.get(b"accept-encoding", b"").lower())
    with exchange.engine.models.using(name, version) as model:
        exchange.target = name
        served = jobs.Served(model.key, name, model.version)
        reply = await exchange.run(jobs.infer, served, exchange.json_length, asked)
    json_length, encoding = reply.info
    chunks, status, headers = framed(Reply(reply.chunks, json_length))
    if encoding:
        headers = [*headers, (b"content-encoding", encoding.encode())]
    return Response(chunks, status, headers)


@job_router.route("POST", "/v2/repository/index", **_REPOSITORY)
async def repository_index(exchange: Exchange) -> Response:
    """Every version of every model, with its state. `{"ready": true}` keeps only ready ones."""
    chunks, _ = await exchange.read()
    if exchange.received > SMALL:  # it is parsed here, so that it answers while workers are busy
        raise TooLarge(f"the body has {exchange.received:,} bytes; the limit here is {SMALL:,}")
    body = b"".join(chunks)
    if body and exchange.encoding:
        body = bytes(inflate(memoryview(body), exchange.encoding, SMALL))
    options = parse_json(body or b"{}")
    if not isinstance(options, dict) or not isinstance(options.get("ready", False), bool):
        raise Invalid('the body must be empty, or an object such as {"ready": true}')
    return Response([to_json(metadata.index(exchange.engine.models, options.get("ready", False)))])


@job_router.route("POST", "/v2/repository/models/{name}/load", **_REPOSITORY)
async def load_model(exchange: Exchange, name: str) -> Response:
    """Load a model from the folder, or from `parameters` such as `file:1/model.tflite`."""
    guard_change(exchange)
    await repository.load(exchange.engine.models, name, await exchange.run(jobs.files_to_load))
    return Response([to_json({"name": name, "load": True})])


@job_router.route("POST", "/v2/repository/models/{name}/unload", **_REPOSITORY)
async def unload_model(exchange: Exchange, name: str) -> Response:
    """Stop serving a model, and keep its files."""
    guard_change(exchange)
    await exchange.engine.models.unload(name)
    return Response([to_json({"name": name, "unload": True})])
