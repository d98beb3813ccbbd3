"""Health and metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from core_ops.errors import Unavailable
from service.rest.exchange import Exchange

router = APIRouter(tags=["status"])


@router.head("/v2/health/live", include_in_schema=False)
@router.get("/v2/health/live")
async def live() -> dict[str, bool]:
    """Answers once the process listens."""
    return {"live": True}


@router.head("/v2/health/ready", include_in_schema=False)
@router.get("/v2/health/ready")
async def ready(exchange: Exchange) -> dict[str, bool]:
    """Answers 200 while a worker can execute and the models are loaded, and 503 otherwise."""
    if cause := exchange.engine.not_ready_because:
        raise Unavailable(cause)
    return {"ready": True}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(exchange: Exchange) -> Response:
    """In Prometheus's text format."""
    text = exchange.engine.metrics.exposition()
    return Response(text, media_type=CONTENT_TYPE_LATEST)
