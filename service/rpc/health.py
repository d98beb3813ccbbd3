"""The standard service grpc.health.v1.Health. It reports what /v2/health/ready does."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse

from core_ops.errors import quote
from service.engine.engine import Engine
from service.rpc.messages import SERVICE

_WATCH_PERIOD = 0.2


class Health:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def Check(self, request: Any, context: Any) -> Any:
        status = self._status(request.service)
        if status == HealthCheckResponse.SERVICE_UNKNOWN:
            cause = f"there is no service {quote(request.service)}; use '' or {SERVICE.full_name}"
            await context.abort(grpc.StatusCode.NOT_FOUND, cause)
        return HealthCheckResponse(status=status)

    async def Watch(self, request: Any, context: Any) -> AsyncIterator[Any]:
        """Ends once the server is stopping, which would otherwise wait for it."""
        told = None
        while True:
            is_last, status = self._engine.is_stopping, self._status(request.service)
            if status != told:
                told = status
                yield HealthCheckResponse(status=status)
            if is_last:
                return
            await asyncio.sleep(_WATCH_PERIOD)

    def _status(self, service: str) -> Any:
        if service not in ("", SERVICE.full_name):
            return HealthCheckResponse.SERVICE_UNKNOWN
        if self._engine.not_ready_because:
            return HealthCheckResponse.NOT_SERVING
        return HealthCheckResponse.SERVING
