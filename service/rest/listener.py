"""uvicorn, set up for the engine."""

import asyncio
import logging
import socket
from types import FrameType
from typing import Protocol

import uvicorn

from service.engine.engine import Engine
from service.engine.host import address
from service.rest.app import create_app
from service.rest.connection import Connection

_log = logging.getLogger("opserve")


class Companion(Protocol):
    """The gRPC server, which drains while this one does."""

    address: str

    async def drain(self) -> None: ...


class HttpServer(uvicorn.Server):
    def __init__(self, engine: Engine, backlog: int, rpc: Companion | None) -> None:
        settings, self._engine, self._rpc = engine.settings, engine, rpc
        config = uvicorn.Config(
            create_app(engine),
            http=Connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            backlog=backlog,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        vars(config).update(  # annotated as whole seconds, though fractions work
            timeout_keep_alive=settings.idle_timeout,
            timeout_lame_duck=settings.stop_delay,
            timeout_graceful_shutdown=settings.stop_timeout,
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
        rpc = asyncio.create_task(self._rpc.drain()) if self._rpc else None
        await super().shutdown(sockets)
        if rpc and not self.force_exit:
            await rpc

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._engine.is_stopping = True
        super().handle_exit(sig, frame)
