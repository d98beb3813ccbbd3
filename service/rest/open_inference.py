"""/v2: the Open Inference Protocol, with Triton's extensions."""

from typing import Any

from fastapi import APIRouter, Response

from core_ops.errors import TooLarge, Unavailable, quote
from core_ops.wire import parse_json
from service.engine.admission import SMALL
from service.engine.open_inference import jobs, metadata, repository
from service.protocol.answers import InferenceResponse
from service.protocol.bodies import inflate
from service.protocol.open_inference.inference import InferenceRequest
from service.protocol.open_inference.repository import IndexRequest, LoadRequest
from service.rest.exchange import Exchange
from service.rest.models import guard_change
from service.rest.schemas import content, takes

router = APIRouter(tags=["open inference"])

_MODEL = "/v2/models/{name}"
_VERSION = "/v2/models/{name}/versions/{version}"
_INFER = takes(InferenceRequest, InferenceResponse)
_ENCODINGS = {b"gzip": "gzip", b"deflate": "deflate"}


@router.post(f"{_MODEL}/infer", openapi_extra=_INFER)
async def infer(exchange: Exchange, name: str) -> Response:
    """Run a model's highest version, on JSON or binary tensors."""
    return await infer_version(exchange, name, "")


@router.post(f"{_VERSION}/infer", openapi_extra=_INFER)
async def infer_version(exchange: Exchange, name: str, version: str) -> Response:
    """Run one version of a model."""
    # HTTP libraries list every encoding unasked, and compressing can cost more than the model.
    asked = _ENCODINGS.get(exchange.header(b"accept-encoding", b"").lower())
    with exchange.using(name, version) as model:
        codec, encoding = jobs.RestCodec(exchange.json_length, asked), exchange.encoding
        body, ticket = await exchange.read()
        result = await exchange.engine.scheduler.infer(
            model, bool(version), codec, body, encoding, ticket
        )
    json_length, encoding = result.info
    response = exchange.framed(result.chunks, json_length)
    if encoding:
        response.headers["content-encoding"] = encoding
    return response


@router.get("/v2")
async def server_metadata() -> dict[str, Any]:
    """The server's name, version and extensions."""
    return metadata.of_server()


@router.get("/v2/models/stats")
async def all_statistics(exchange: Exchange) -> dict[str, Any]:
    """The counts and times of every version that serves."""
    store = exchange.engine.models
    named = metadata.of_model(store, "stats", "") if "stats" in store.names() else {}
    return named | metadata.statistics(store, "", "")  # a model of that name shares the path


@router.get(f"{_MODEL}/stats")
async def model_statistics(exchange: Exchange, name: str) -> dict[str, Any]:
    """The counts and times of each version of a model."""
    return metadata.statistics(exchange.engine.models, name, "")


@router.get(f"{_VERSION}/stats")
async def model_version_statistics(exchange: Exchange, name: str, version: str) -> dict[str, Any]:
    """The same for one version."""
    return metadata.statistics(exchange.engine.models, name, version)


@router.get(_MODEL)
async def model_metadata(exchange: Exchange, name: str) -> dict[str, Any]:
    """A model's versions, and the inputs and outputs of the one that is served by default."""
    return await model_version_metadata(exchange, name, "")


@router.get(_VERSION)
async def model_version_metadata(exchange: Exchange, name: str, version: str) -> dict[str, Any]:
    """One version's inputs and outputs."""
    return metadata.of_model(exchange.engine.models, name, version)


@router.get(f"{_MODEL}/config")
async def model_config(exchange: Exchange, name: str) -> dict[str, Any]:
    """Triton's model configuration: what was written, completed from the model's file."""
    return await model_version_config(exchange, name, "")


@router.get(f"{_VERSION}/config")
async def model_version_config(exchange: Exchange, name: str, version: str) -> dict[str, Any]:
    """The same for one version."""
    return metadata.config(exchange.engine.models, name, version)


@router.get(f"{_MODEL}/ready")
async def model_ready(exchange: Exchange, name: str) -> dict[str, Any]:
    """Answers 200 if the model can run, and 503 if it is loading, broken or unloaded."""
    return await model_version_ready(exchange, name, "")


@router.get(f"{_VERSION}/ready")
async def model_version_ready(exchange: Exchange, name: str, version: str) -> dict[str, Any]:
    """The same for one version."""
    if cause := exchange.engine.model_not_ready_because(name, version):
        raise Unavailable(f"model {quote(name)} is not ready: {cause}")
    return {"name": name, "ready": True}


@router.post(
    "/v2/repository/index", openapi_extra={"requestBody": {"content": content(IndexRequest)}}
)
async def repository_index(exchange: Exchange) -> list[dict[str, Any]]:
    """Every version of every model, with its state. `{"ready": true}` keeps only ready ones."""
    encoding = exchange.encoding
    chunks, _ = await exchange.read()
    size = exchange.record.received
    if size > SMALL:  # it is parsed here, so that it answers while workers are busy
        raise TooLarge(f"the body has {size:,} bytes; the limit here is {SMALL:,}")
    body = b"".join(chunks)
    if body and encoding:
        body = bytes(inflate(memoryview(body), encoding, SMALL))
    request = IndexRequest.parse(parse_json(body or b"{}"))
    return metadata.index(exchange.engine.models, request.ready)


@router.post(
    "/v2/repository/models/{name}/load",
    openapi_extra={"requestBody": {"content": content(LoadRequest)}},
)
async def load_model(exchange: Exchange, name: str) -> dict[str, Any]:
    """Load a model from the folder, or from `parameters` such as `file:1/model.tflite`."""
    guard_change(exchange)
    await repository.load(exchange.engine.models, name, await exchange.run(jobs.files_to_load))
    return {"name": name, "load": True}


@router.post("/v2/repository/models/{name}/unload")
async def unload_model(exchange: Exchange, name: str) -> dict[str, Any]:
    """Stop serving a model, and keep its files."""
    guard_change(exchange)
    await exchange.engine.models.unload(name)
    return {"name": name, "unload": True}
