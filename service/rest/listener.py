"""uvicorn, as `opserve serve` runs it."""

import asyncio
import logging
import os
import socket
from contextlib import nullcontext
from functools import partial
from types import FrameType
from typing import Any, Protocol

import uvicorn

from service.engine.engine import Engine
from service.engine.host import address
from service.rest.app import build_app
from service.rest.connection import Connection, Connections
from service.rest.lifespan import Lifespan
from service.rest.routing import OPEN_PATHS

_log = logging.getLogger("opserve")
_TRACE_ENDPOINTS = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
_UNTRACED = *OPEN_PATHS, "/metrics"


def _telemetry(is_tracing: bool) -> dict[str, Any]:
    """FastAPI's own OpenTelemetry. Each signal that is enabled costs time on every request."""
    return {
        "tracing": is_tracing,
        "auto_configure": is_tracing,
        "exclude": lambda scope: scope["path"] in _UNTRACED,
        "metrics": False,
        "logs": False,
    }


class Drainable(Protocol):
    """The gRPC server, which drains while this one does."""

    address: str

    async def drain(self) -> None: ...


class HttpServer(uvicorn.Server):
    def __init__(
        self, engine: Engine, backlog: int, max_connections: int, rpc: Drainable | None
    ) -> None:
        settings, self._engine, self._rpc = engine.settings, engine, rpc
        is_tracing = any(map(os.environ.get, _TRACE_ENDPOINTS))
        lifespan = Lifespan(lambda: nullcontext(engine))
        app = build_app(settings, lifespan, telemetry=_telemetry(is_tracing))
        connections = Connections(app, settings, max_connections)
        options: dict[str, Any] = {  # uvicorn's annotations ask for a class, and whole seconds
            "http": partial(Connection, connections),
            "timeout_keep_alive": settings.idle_timeout,
            "timeout_graceful_shutdown": settings.stop_timeout,
        }
        config = uvicorn.Config(
            connections.app,
            ws="none",
            lifespan="on" if is_tracing else "off",  # it starts and flushes the exporter
            interface="asgi3",
            backlog=backlog,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            **options,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            url = f"http://{address(*listener.getsockname()[:2])}"
            rpc = {"grpc": self._rpc.address} if self._rpc else {}
            _log.info("listening", extra={"facts": {"url": url, "docs": f"{url}/docs", **rpc}})

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        _log.info("stopping")
        loop = asyncio.get_running_loop()
        closing_time = loop.time() + self._engine.settings.stop_delay
        while loop.time() < closing_time and not self.force_exit:
            await asyncio.sleep(0.1)
        rpc = asyncio.create_task(self._rpc.drain()) if self._rpc else None
        await super().shutdown(sockets)
        if rpc and not self.force_exit:
            await rpc

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._engine.is_stopping = True
        super().handle_exit(sig, frame)
