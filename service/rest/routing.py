"""Routes that take a body. They bypass FastAPI, whose routing costs more than a small job."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from starlette.routing import compile_path

from service.rest.exchange import Exchange
from service.rest.problems import Response

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Response]])


class JobRoute:
    def __init__(
        self,
        method: str,
        path: str,
        handler: Callable[..., Awaitable[Response]],
        openapi: dict[str, Any],
    ) -> None:
        self.method, self.path, self.handler, self.openapi = method, path, handler, openapi
        self.pattern = compile_path(path)[0]


class JobRouter:
    """Handlers are called as `handler(exchange, *path_parameters)`."""

    def __init__(self) -> None:
        self.routes: list[JobRoute] = []

    def route(self, method: str, path: str, **openapi: Any) -> Callable[[Handler], Handler]:
        """`openapi` is the route's operation object, less what its path and docstring say."""

        def register(handler: Handler) -> Handler:
            self.routes.append(JobRoute(method, path, handler, openapi))
            return handler

        return register


def exchange_of(scope: Any) -> Exchange:
    """For a FastAPI endpoint: the exchange that the gate opened for its request."""
    exchange: Exchange = scope["opserve.exchange"]
    return exchange
