"""/v1/ops and /v1/graphs."""

from typing import Any

from fastapi import APIRouter, Response

from core_ops import catalogue, ops
from service.engine.jobs import operations as jobs
from service.engine.jobs import retyping
from service.protocol.answers import GraphResult, OperationResult, RetypeResult
from service.protocol.requests import GraphRequest, OperationRequest, RetypeRequest
from service.rest.exchange import Exchange
from service.rest.schemas import VALUES, takes

router = APIRouter()

_VECTOR = {"type": "TENSOR_FLOAT32", "shape": [2]}
GRAPH_EXAMPLE = {
    "operands": {"x": _VECTOR, "magnitude": _VECTOR, "y": _VECTOR},
    "operations": [
        {"op": "ABS", "inputs": ["x"], "outputs": ["magnitude"]},
        {"op": "SQRT", "inputs": ["magnitude"], "outputs": ["y"]},
    ],
    "inputs": ["x"],
    "outputs": ["y"],
}
_EXAMPLE = {"graph": GRAPH_EXAMPLE, "inputs": {"x": {**_VECTOR, "values": [-4, 9]}}}
_OPERATION = takes(OperationRequest, OperationResult)
_RETYPE = takes(RetypeRequest, RetypeResult)
_GRAPH = takes(GraphRequest, GraphResult, examples={"two operations": {"value": _EXAMPLE}})


@router.post("/v1/ops/{op}", tags=["operations"], openapi_extra=_OPERATION | VALUES)
async def execute_operation(exchange: Exchange, op: str) -> Response:
    """Run one operation."""
    operation = ops.find(op)
    exchange.record.target = operation.name
    wire, encoding = exchange.wire, exchange.encoding
    body, ticket = await exchange.read()
    result = await exchange.engine.run_operation(operation, body, encoding, wire, ticket)
    return exchange.framed(*result)


@router.post("/v1/ops/{op}/validate", tags=["operations"], openapi_extra=_OPERATION)
async def validate_operation(exchange: Exchange, op: str) -> Response:
    """Check a call and give its outputs' metadata. Tensors need no data, and nothing runs."""
    name = exchange.record.target = ops.find(op).name
    return exchange.framed(*await exchange.run(jobs.validate_operation, name, exchange.wire))


@router.post("/v1/ops/{op}/retype", tags=["operations"], openapi_extra=_RETYPE | VALUES)
async def retype_operation(exchange: Exchange, op: str) -> Response:
    """Give the same call in other types, with scales that fit its data."""
    name = exchange.record.target = ops.find(op).name
    return exchange.framed(*await exchange.run(retyping.retype_operation, name, exchange.wire))


@router.post("/v1/graphs/execute", tags=["graphs"], openapi_extra=_GRAPH | VALUES)
async def execute_graph(exchange: Exchange) -> Response:
    """Run a graph. Sending the same graph again reuses its plan."""
    return exchange.framed(*await exchange.run(jobs.run_graph, exchange.wire))


@router.post("/v1/graphs/validate", tags=["graphs"], openapi_extra=_GRAPH)
async def validate_graph(exchange: Exchange) -> Response:
    """Check a graph and give its outputs' metadata. It needs no inputs, and nothing runs."""
    return exchange.framed(*await exchange.run(jobs.validate_graph, exchange.wire))


@router.get("/v1/ops", tags=["operations"])
def list_operations() -> dict[str, Any]:
    """NNAPI's operations, and apart from them those that only model files need."""
    listing: dict[str, Any] = {"operations": [], "outside_nnapi": []}
    for operation in ops.catalogue().values():
        group = "operations" if catalogue.is_nnapi(operation) else "outside_nnapi"
        listing[group].append(catalogue.summary(operation))
    return listing


@router.get("/v1/ops/{op}", tags=["operations"])
def describe_operation(op: str) -> dict[str, Any]:
    """An operation's parameters, types, feature levels and arithmetic, and a request that works."""
    return catalogue.describe(ops.find(op))
