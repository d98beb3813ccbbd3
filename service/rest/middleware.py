"""The ASGI application. Every request passes here for its id, the key, metrics and the log."""

from collections.abc import Sequence
from functools import lru_cache

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from service.engine.engine import Engine
from service.engine.pool.pool import ClientGone
from service.engine.record import CLIENT_GONE
from service.rest.exchange import Exchange
from service.rest.page import shown_to_browser
from service.rest.problems import problem
from service.rest.routing import JobRoute

OPEN_PATHS = "/v2/health/live", "/v2/health/ready"


class RequestMiddleware:
    def __init__(self, engine: Engine, routes: Sequence[JobRoute], others: FastAPI) -> None:
        self._engine, self._routes, self._others = engine, routes, others
        self._is_guarded = bool(engine.settings.api_key)
        self._find = lru_cache(maxsize=512)(self._match)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(self._engine, scope, receive, send)
        method, path = scope["method"], scope["path"]
        route, parameters = self._find(method, path)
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
                exchange.status = CLIENT_GONE
                return
            except Exception as error:
                response = problem(exchange.refusal(error), path, exchange.id.decode())
                response = shown_to_browser(exchange, response)
            if not exchange.status:
                await exchange.respond(response)
        finally:
            pattern = getattr(route or scope.get("route"), "path", "other")
            self._engine.finish(exchange, pattern, method, path, is_probe=path in OPEN_PATHS)

    def _match(self, method: str, path: str) -> tuple[JobRoute | None, tuple[str, ...]]:
        for route in self._routes:
            if route.method == method and (match := route.pattern.fullmatch(path)):
                return route, match.groups()
        return None, ()
