"""The two clients. They differ only in how they carry out the exchanges of `calls`."""

import os
from collections.abc import Callable, Coroutine
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

import httpx

from core_ops.errors import Invalid, quote
from service.client import calls
from service.client.calls import Exchange, Memory, Result
from service.client.codec import Request
from service.client.errors import failure

DEFAULT_URL = "http://127.0.0.1:8000"

Arguments = ParamSpec("Arguments")
_Method = Callable[Concatenate[Memory, Arguments], Exchange[Result]]
Http = TypeVar("Http", bound=httpx.Client | httpx.AsyncClient)


class _Base(Generic[Http]):
    _http_class: type[Http]

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        api_key: str | None = None,
        timeout: float | None = 120.0,
        **options: Any,
    ) -> None:
        try:
            self.url = httpx.URL(url if "://" in url else f"http://{url}")
            is_usable = self.url.scheme in ("http", "https") and self.url.host
        except httpx.InvalidURL:
            is_usable = False
        if not is_usable or not 0 <= (self.url.port or 0) < 2**16:
            raise Invalid(f"{quote(url)} is not a server's URL; give one such as {DEFAULT_URL}")
        key = (os.environ.get("OPSERVE_API_KEY", "") if api_key is None else api_key).strip()
        if not (key.isascii() and key.isprintable()):
            raise Invalid("the API key must be printable ASCII")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.memory = Memory()
        self._http = self._http_class(base_url=self.url, timeout=timeout, **options)
        self._http.headers.update(self.headers)


def _build(http: httpx.Client | httpx.AsyncClient, request: Request) -> httpx.Request:
    return http.build_request(
        request.method, request.path, content=request.body, headers=request.headers
    )


def _blocking(
    call: _Method[Arguments, Result],
) -> Callable[Concatenate["Client", Arguments], Result]:
    def method(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self.carry_out(call(self.memory, *args, **kwargs))

    return _documented(method, call)


def _awaitable(
    call: _Method[Arguments, Result],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    async def method(
        self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return await self.carry_out(call(self.memory, *args, **kwargs))

    return _documented(method, call)


def _documented(method: Result, call: Callable[..., object]) -> Result:
    update_wrapper(cast(Callable[..., object], method), call)
    return method


class Client(_Base[httpx.Client]):
    """A connection pool to one server. Threads may share it.

    `api_key` defaults to OPSERVE_API_KEY, and `timeout` is in seconds. Other options, such as
    `verify` or `transport`, go to `httpx.Client`.
    """

    _http_class = httpx.Client

    operations = _blocking(calls.operations)
    operation = _blocking(calls.operation)
    run = _blocking(calls.run)
    validate = _blocking(calls.validate)
    run_graph = _blocking(calls.run_graph)
    models = _blocking(calls.models)
    model = _blocking(calls.model)
    model_inputs = _blocking(calls.model_inputs)
    run_model = _blocking(calls.run_model)
    step_model = _blocking(calls.step_model)
    put_model = _blocking(calls.put_model)
    delete_model = _blocking(calls.delete_model)
    is_live = _blocking(calls.is_live)
    is_ready = _blocking(calls.is_ready)

    def carry_out(self, exchange: Exchange[Result]) -> Result:
        try:
            request = next(exchange)
            while True:
                try:
                    request = exchange.send(self._http.send(_build(self._http, request)))
                except httpx.RequestError as error:
                    request = exchange.throw(failure(error))
        except StopIteration as finished:
            return cast(Result, finished.value)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base[httpx.AsyncClient]):
    """`Client`, with every method awaited."""

    _http_class = httpx.AsyncClient

    operations = _awaitable(calls.operations)
    operation = _awaitable(calls.operation)
    run = _awaitable(calls.run)
    validate = _awaitable(calls.validate)
    run_graph = _awaitable(calls.run_graph)
    models = _awaitable(calls.models)
    model = _awaitable(calls.model)
    model_inputs = _awaitable(calls.model_inputs)
    run_model = _awaitable(calls.run_model)
    step_model = _awaitable(calls.step_model)
    put_model = _awaitable(calls.put_model)
    delete_model = _awaitable(calls.delete_model)
    is_live = _awaitable(calls.is_live)
    is_ready = _awaitable(calls.is_ready)

    async def carry_out(self, exchange: Exchange[Result]) -> Result:
        try:
            request = next(exchange)
            while True:
                try:
                    request = exchange.send(await self._http.send(_build(self._http, request)))
                except httpx.RequestError as error:
                    request = exchange.throw(failure(error))
        except StopIteration as finished:
            return cast(Result, finished.value)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
