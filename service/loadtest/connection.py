"""A keep-alive HTTP/1.1 connection that sends ready-made bytes.

httpx costs more per request than the server does, so a generator built on it would measure itself.
"""

import asyncio
import ssl
from collections.abc import Mapping
from typing import NamedTuple, Protocol, cast

import httptools
import httpx

from service.client.codec import Request


class HttpResponse(NamedTuple):
    status: int | str  # or the name of gRPC's code for a failure
    headers: dict[str, str]
    body: bytes


class Transport(Protocol):
    def encode(self, request: Request) -> bytes: ...

    async def exchange(self, message: bytes) -> HttpResponse: ...

    async def close(self) -> None: ...


def to_bytes(request: Request, url: httpx.URL, headers: Mapping[str, str]) -> bytes:
    path = url.raw_path.decode().partition("?")[0].rstrip("/") + request.path
    fields = {"Host": url.netloc.decode(), "Content-Length": len(request.body)}
    lines = [f"{name}: {value}" for name, value in {**fields, **headers, **request.headers}.items()]
    return (
        "\r\n".join([f"{request.method} {path} HTTP/1.1", *lines, "", ""]).encode() + request.body
    )


class ClientConnection(asyncio.Protocol):
    def __init__(self) -> None:
        self.is_open = True
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[HttpResponse] | None = None
        self._headers: dict[str, str] = {}
        self._chunks: list[bytes] = []

    def send(self, message: bytes) -> asyncio.Future[HttpResponse]:
        self._answer = asyncio.get_running_loop().create_future()
        self._headers, self._chunks = {}, []
        self._transport.write(message)
        return self._answer

    def close(self) -> None:
        self.is_open = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open = False
        if self._answer and not self._answer.done():
            self._answer.set_exception(ConnectionResetError())

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self._answer and not self._answer.done():
            status = self._parser.get_status_code()
            self._answer.set_result(HttpResponse(status, self._headers, b"".join(self._chunks)))
        if not self._parser.should_keep_alive():
            self.close()


class HttpConnections:
    """As many as there are requests out at once."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str]) -> None:
        self._url, self._headers = url, headers
        self._tls = ssl.create_default_context() if url.scheme == "https" else None
        self._idle: list[ClientConnection] = []

    def encode(self, request: Request) -> bytes:
        return to_bytes(request, self._url, self._headers)

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def exchange(self, message: bytes) -> HttpResponse:
        while self._idle and not self._idle[-1].is_open:
            self._idle.pop()
        connection = self._idle.pop() if self._idle else await self._connect()
        try:
            answer = await connection.send(message)
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return answer

    async def _connect(self) -> ClientConnection:
        port = self._url.port or (443 if self._tls else 80)
        loop = asyncio.get_running_loop()
        _, made = await loop.create_connection(
            ClientConnection, self._url.host, port, ssl=self._tls
        )
        if not made.is_open:
            raise ConnectionResetError
        return made
