"""The ASGI application. Every request passes here for its id, the key, metrics and the log."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from core_ops.errors import OpserveError
from service.engine.engine import Engine
from service.engine.pool import ClientGone
from service.rest.exchange import Exchange
from service.rest.page import shown_to_browser
from service.rest.problems import problem
from service.rest.routing import JobRoute

OPEN_PATHS = "/v2/health/live", "/v2/health/ready"

_log = logging.getLogger("opserve")
_CLIENT_GONE = 499  # nginx's status for it; it is counted and logged, never sent
_LONGEST_PATH = 256


class Gate:
    def __init__(self, engine: Engine, routes: Sequence[JobRoute], others: FastAPI) -> None:
        self._engine, self._routes, self._others = engine, routes, others
        self._is_guarded = bool(engine.settings.api_key)
        self._logs_everything = engine.settings.access_log
        self._find = lru_cache(maxsize=512)(self._match)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(self._engine, scope, receive, send)
        path, detail = scope["path"], None
        route, parameters = self._find(scope["method"], path)
        try:
            try:
                if self._is_guarded and path not in OPEN_PATHS:
                    header = exchange.headers.get
                    self._engine.authorize(header(b"authorization", b""), header(b"x-api-key", b""))
                if route is None:
                    scope["opserve.exchange"] = exchange
                    await self._others(scope, receive, exchange.send)
                    return
                response = await route.handler(exchange, *parameters)
            except ClientGone:
                exchange.status = _CLIENT_GONE
                return
            except OpserveError as error:
                detail, response = error.detail, problem(error, path, exchange.id.decode())
                response = shown_to_browser(exchange, response)
                error.__traceback__ = None  # its frames hold the body, in a cycle
            except Exception:
                _log.exception("bug", extra={"facts": {"request_id": exchange.id.decode()}})
                bug = OpserveError("this is a bug in opserve; the log has it under `request_id`")
                response = problem(bug, path, exchange.id.decode())
            if not exchange.status:
                await exchange.respond(response)
        finally:
            if exchange.ticket:
                exchange.ticket.release()
            self._record(exchange, route or scope.get("route"), detail)

    def _match(self, method: str, path: str) -> tuple[JobRoute | None, tuple[str, ...]]:
        for route in self._routes:
            if route.method == method and (match := route.pattern.fullmatch(path)):
                return route, match.groups()
        return None, ()

    def _record(self, exchange: Exchange, route: object, detail: str | None) -> None:
        status, scope = exchange.status, exchange.scope
        self._engine.metrics.record(
            getattr(route, "path", "other"),
            exchange.target,
            status,
            exchange.stages,
            exchange.received,
            exchange.sent,
        )
        if self._logs_everything or (status >= 400 and scope["path"] not in OPEN_PATHS):
            facts = {
                "request_id": exchange.id.decode(),
                "method": scope["method"],
                "path": scope["path"][:_LONGEST_PATH],
                "status": status,
                "ms": {name: round(1e3 * s, 3) for name, s in exchange.stages.items()},
                **({"detail": detail} if detail else {}),
            }
            level = logging.WARNING if status >= 500 else logging.INFO
            _log.log(level, "request", extra={"facts": facts})
