"""uvicorn, set up for the engine."""

import logging
import socket
from types import FrameType

import uvicorn

from service.engine.engine import Engine
from service.rest.app import create_app
from service.rest.connection import Connection

_log = logging.getLogger("opserve")


class HttpServer(uvicorn.Server):
    def __init__(self, engine: Engine, backlog: int) -> None:
        settings, self._engine = engine.settings, engine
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
            host, port = listener.getsockname()[:2]
            url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            _log.info("listening", extra={"facts": {"url": url, "docs": f"{url}/docs"}})

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        _log.info("stopping")
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._engine.is_stopping = True
        super().handle_exit(sig, frame)
