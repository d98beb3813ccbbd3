"""Health and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from core_ops.errors import Unavailable
from service.rest.routing import exchange_of

router = APIRouter(tags=["status"])


@router.head("/v2/health/live", include_in_schema=False)
@router.get("/v2/health/live")
async def live() -> dict[str, bool]:
    """Answers once the process listens."""
    return {"live": True}


@router.head("/v2/health/ready", include_in_schema=False)
@router.get("/v2/health/ready")
async def ready(request: Request) -> dict[str, bool]:
    """Answers 200 while a worker can execute and the models are loaded, and 503 otherwise."""
    if cause := exchange_of(request.scope).engine.not_ready_because:
        raise Unavailable(cause)
    return {"ready": True}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    text = exchange_of(request.scope).engine.metrics.exposition()
    return Response(text, media_type=CONTENT_TYPE_LATEST)
