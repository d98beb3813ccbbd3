"""What every route does for a request: its id, the key, refusals, metrics and the log.

It is in the routes' class and not in a middleware, so that it goes with them into another app.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property
from typing import Any, ClassVar, NoReturn

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core_ops.errors import Invalid, NotFound, either, quote, suggest
from service.engine.engine import Engine
from service.engine.pool.pool import ClientGone
from service.engine.record import CLIENT_GONE, RequestRecord
from service.rest.exchange import Exchange
from service.rest.lifespan import Lifespan
from service.rest.page import shown_to_browser
from service.rest.problems import HttpRefusal, problem

OPEN_PATHS = "/v2/health/live", "/v2/health/ready"

_RECORD = "opserve.record"  # in a scope


class HttpRecord(RequestRecord):
    def __init__(self, engine: Engine, scope: Scope, send: Send) -> None:
        self.engine, self._send = engine, send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        super().__init__(self.headers.get(b"x-request-id"))

    def send(self, message: Message) -> Awaitable[None]:
        """ASGI's `send`, adding the headers that every response has."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            headers = message["headers"] = [
                *message.get("headers", ()),
                (b"x-request-id", self.id),
                (b"server-timing", self.timing().encode()),
                (b"x-content-type-options", b"nosniff"),
            ]
            # Without "100 Continue" the body may never come, so the connection cannot be reused.
            is_body_withheld = not self.ticket and b"expect" in self.headers
            if is_body_withheld or self.engine.is_stopping or self.status == 408:
                headers.append((b"connection", b"close"))
        else:
            self.sent += len(message.get("body", b""))
        return self._send(message)


class ServiceRoute(APIRoute):
    """Each app has a subclass, which holds its engine.

    An endpoint that takes `exchange: Exchange` and gives a `Response` takes nothing else but the
    path's parameters, as strings.
    """

    methods: set[str]
    lifespan: ClassVar[Lifespan]
    own_app: ClassVar[FastAPI]

    @classmethod
    def own_routes(cls) -> list["ServiceRoute"]:
        """The app's routes, without any that its user has added."""
        return [route for route in cls.own_app.routes if isinstance(route, ServiceRoute)]

    @cached_property
    def pattern(self) -> str:
        """Its path, without the prefix that another app may have included it under."""
        return next(route.path for route in self.own_routes() if route.endpoint is self.endpoint)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        fastapi_handler, dependant = super().get_route_handler(), self.dependant
        is_plain = dependant.request_param_name == "exchange" and self.response_model is None

        async def with_exchange(request: Request) -> Response:
            record = request.scope[_RECORD]
            exchange = Exchange(request, record.engine, record, record.headers)
            # Solving an endpoint's parameters costs as much as a tiny operation, and here they are
            # only the path's strings. Another app that includes the route may add dependencies.
            if is_plain and not dependant.dependencies and request.app is self.own_app:
                return await self._call_endpoint(exchange)
            try:
                return await fastapi_handler(exchange)
            except RequestValidationError as error:
                first = error.errors()[0]
                raise Invalid(f"parameter {quote(first['loc'][-1])}: {first['msg']}") from None

        return with_exchange

    async def _call_endpoint(self, exchange: Exchange) -> Response:
        """The two pauses let the requests that came together pass through the framework, and then
        through their endpoints, one after another. That keeps each stage in the CPU's caches."""
        await asyncio.sleep(0)
        response: Response = await self.endpoint(exchange, **exchange.path_params)
        await asyncio.sleep(0)
        return response

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] in self.methods:
            await self._serve(super().handle, self.pattern, scope, receive, send)
        else:
            await self._serve(self._wrong_method, self.pattern, scope, receive, send)

    @classmethod
    async def not_found(cls, scope: Scope, receive: Receive, send: Send) -> None:
        """The ASGI app for a path that no route has."""
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await cls._serve(cls._wrong_path, None, scope, receive, send)

    @classmethod
    async def _serve(
        cls, app: ASGIApp, pattern: str | None, scope: Scope, receive: Receive, send: Send
    ) -> None:
        engine = cls.lifespan.engine or await cls.lifespan.start()
        record = scope[_RECORD] = HttpRecord(engine, scope, send)
        header, is_open = record.headers.get, pattern in OPEN_PATHS
        try:
            if not is_open:
                engine.authorize(header(b"authorization", b""), header(b"x-api-key", b""))
            await app(scope, receive, record.send)
        except ClientGone:
            await Response(status_code=CLIENT_GONE)(scope, receive, record.send)
        except Exception as error:
            if record.status:  # the response has begun
                raise
            path = pattern or _own_path(scope)
            response = problem(record.refusal(error), path, record.id.decode())
            response = shown_to_browser(response, path, header(b"accept", b""))
            await response(scope, receive, record.send)
        finally:
            method, path = scope["method"], scope["path"]
            engine.finish(record, pattern or "other", method, path, is_probe=is_open)

    async def _wrong_method(self, scope: Scope, *_: object) -> NoReturn:
        allowed = sorted(
            {m for r in self.own_routes() if r.path == self.pattern for m in r.methods}
        )
        cause = f"{quote(scope['path'])} does not take {scope['method']}; use {either(allowed)}"
        raise HttpRefusal(405, cause, {"allow": ", ".join(allowed)})

    @classmethod
    async def _wrong_path(cls, scope: Scope, *_: object) -> NoReturn:
        path = _own_path(scope)
        hint = suggest(path, {route.path for route in cls.own_routes()}) or "; /docs lists them"
        raise NotFound(f"there is no route {quote(path)}{hint}")


def _own_path(scope: Scope) -> str:
    """Without the prefix that the app is mounted under."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", ""))
