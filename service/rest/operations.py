"""/v1/ops and /v1/graphs."""

from typing import Any

from fastapi import APIRouter

from core_ops import ops
from core_ops.runtime import catalogue
from service.engine.jobs import operations as jobs
from service.rest.exchange import Exchange, framed
from service.rest.problems import Response
from service.rest.routing import JobRouter
from service.rest.schemas import GRAPH_EXAMPLE, takes

router = APIRouter(tags=["operations"])
job_router = JobRouter()

_OPERATION = {"tags": ["operations"], **takes("OperationRequest", "OperationResult")}
_GRAPH = {"tags": ["graphs"], **takes("GraphRequest", "GraphResult", GRAPH_EXAMPLE)}


@router.get("/v1/ops")
def list_operations() -> dict[str, Any]:
    """NNAPI's operations, and apart from them those that only model files need."""
    listing: dict[str, Any] = {"operations": [], "outside_nnapi": []}
    for operation in ops.catalogue().values():
        group = "operations" if catalogue.is_nnapi(operation) else "outside_nnapi"
        listing[group].append(catalogue.summary(operation))
    return listing


@router.get("/v1/ops/{op}")
def describe_operation(op: str) -> dict[str, Any]:
    """An operation's parameters, types, feature levels and arithmetic, and a request that works."""
    return catalogue.describe(ops.find(op))


@job_router.route("POST", "/v1/ops/{op}", **_OPERATION)
async def execute_operation(exchange: Exchange, name: str) -> Response:
    """Run one operation."""
    operation = ops.find(name)
    exchange.target = operation.name
    engine, json_length = exchange.engine, exchange.json_length
    body, ticket = await exchange.read()
    reply = await engine.run_operation(operation, body, exchange.encoding, json_length, ticket)
    return framed(reply)


@job_router.route("POST", "/v1/ops/{op}/validate", **_OPERATION)
async def validate_operation(exchange: Exchange, name: str) -> Response:
    """Check a call and give its outputs' metadata. Tensors need no data, and nothing runs."""
    exchange.target = ops.find(name).name
    return framed(
        await exchange.run(jobs.validate_operation, exchange.target, exchange.json_length)
    )


@job_router.route("POST", "/v1/graphs/execute", **_GRAPH)
async def execute_graph(exchange: Exchange) -> Response:
    """Run a graph. Sending the same graph again reuses its plan."""
    return framed(await exchange.run(jobs.run_graph, exchange.json_length))


@job_router.route("POST", "/v1/graphs/validate", **_GRAPH)
async def validate_graph(exchange: Exchange) -> Response:
    """Check a graph and give its outputs' metadata. It needs no inputs, and nothing runs."""
    return framed(await exchange.run(jobs.validate_graph, exchange.json_length))
