"""/v1/models."""

import ipaddress
from typing import Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from core_ops.wire.requests import GraphModel
from service.engine.jobs import models as model_jobs
from service.engine.jobs import operations as jobs
from service.engine.jobs.photos import run_photo
from service.engine.model_files import check_name
from service.engine.pool.job import Job
from service.engine.store import ModelStore
from service.engine.versions import ModelVersion
from service.protocol.answers import ModelResult
from service.protocol.problems import Forbidden
from service.protocol.requests import ModelRequest, PhotoQuery
from service.rest.exchange import Exchange
from service.rest.operations import GRAPH_EXAMPLE
from service.rest.schemas import FILE, VALUES, content, takes

router = APIRouter(tags=["models"])

_PHOTO_QUERY = {"range": {"type": "string"}, "top": {"type": "integer", "minimum": 1}}
_EXECUTE = takes(ModelRequest, ModelResult)
_EXECUTE["requestBody"]["content"] |= {"image/jpeg": FILE, "image/png": FILE}
_EXECUTE["parameters"] = [
    *VALUES["parameters"],
    *({"name": name, "in": "query", "schema": schema} for name, schema in _PHOTO_QUERY.items()),
]
_MODEL = content(GraphModel, example=GRAPH_EXAMPLE) | {"application/octet-stream": FILE}


@router.get("/v1/models")
async def list_models(exchange: Exchange) -> dict[str, Any]:
    """Every model, with the state of each version, and the reason if it is unavailable."""
    store = exchange.engine.models
    return {"models": [_summary(store, store.find(name)) for name in store.names()]}


@router.get("/v1/models/{name}")
async def describe_model(exchange: Exchange, name: str) -> dict[str, Any]:
    """The inputs, outputs and operations of the version that is served by default."""
    store = exchange.engine.models
    return _description(store, store.find(name))


@router.get("/v1/models/{name}/versions/{version}")
async def describe_model_version(exchange: Exchange, name: str, version: str) -> dict[str, Any]:
    """The inputs, outputs and operations of one version."""
    store = exchange.engine.models
    return _description(store, store.find(name, version))


@router.post("/v1/models/{name}/execute", openapi_extra=_EXECUTE)
async def execute_model(exchange: Exchange, name: str) -> Response:
    """Run a model's highest version. An input without a scale takes the model's quantization.

    The body may also be a JPEG or PNG, for a model whose one input is an image.
    """
    return await execute_model_version(exchange, name, "")


@router.post("/v1/models/{name}/versions/{version}/execute", openapi_extra=_EXECUTE)
async def execute_model_version(exchange: Exchange, name: str, version: str) -> Response:
    """Run one version of a model."""
    with exchange.using(name, version) as model:
        if exchange.header(b"content-type", b"").lower().startswith(b"image/"):
            query = PhotoQuery.read(exchange.query_params)
            most = exchange.engine.settings.max_pixels
            return exchange.framed(*await exchange.run(run_photo, model.key, query, most))
        return exchange.framed(*await exchange.run(model_jobs.run_model, model.key, exchange.wire))


@router.put(
    "/v1/models/{name}",
    responses={200: {"description": "Replaced."}, 201: {"description": "Created."}},
    openapi_extra={"requestBody": {"required": True, "content": _MODEL}},
)
async def put_model(exchange: Exchange, name: str) -> Response:
    """Store a model's file or a graph. Once this answers, every worker has compiled it."""
    engine, encoding = exchange.engine, exchange.encoding
    guard_change(exchange)
    check_name(name)
    body, ticket = await exchange.read()
    if encoding:
        inflated = await engine.run(Job(jobs.echo, (), body, encoding), ticket)
        body = [bytes(chunk) for chunk in inflated.chunks]
    status = 200 if name in engine.models.names() else 201
    model = await engine.models.put(name, body)
    return JSONResponse(_description(engine.models, model), status)


@router.delete("/v1/models/{name}", status_code=204)
async def delete_model(exchange: Exchange, name: str) -> Response:
    """Stop serving a model and remove its files, of every version."""
    guard_change(exchange)
    await exchange.engine.models.delete(name)
    exchange.engine.metrics.forget(name)
    return Response(status_code=204)


def guard_change(exchange: Exchange) -> None:
    """Refuse unless changes are enabled and no other site's page is asking."""
    exchange.engine.models.changeable_folder()
    headers = exchange.headers
    if headers.get("sec-fetch-site", "none") not in ("same-origin", "none") or (
        "origin" in headers and not _is_own_page(exchange)
    ):
        raise Forbidden("a page from another origin may not change models")


def _is_own_page(exchange: Exchange) -> bool:
    try:
        origin = urlsplit(exchange.headers["origin"])
        if origin.netloc != exchange.headers.get("host"):
            return False
        # Any site can point its own name at this server, so a name is trusted only with a key.
        if not exchange.engine.settings.api_key and origin.hostname != "localhost":
            ipaddress.ip_address(origin.hostname or "")
    except ValueError:
        return False
    return True


def _state(model: ModelVersion) -> dict[str, Any]:
    reason = {"reason": model.reason} if model.reason else {}
    return {"version": model.version, "state": model.state, **reason}


def _summary(store: ModelStore, model: ModelVersion) -> dict[str, Any]:
    versions = [_state(version) for version in store.versions(model.name)]
    return {"name": model.name, **_state(model), "versions": versions}


def _description(store: ModelStore, model: ModelVersion) -> dict[str, Any]:
    return _summary(store, model) | model.description | {"warnings": model.warnings}
