"""Bounds on an HTTP/1.1 connection, between its socket and uvicorn's protocol.

uvicorn is given one request's head at a time, and writes the responses. It sees this as its
transport, and this sees it as an `asyncio.Protocol`, so neither depends on the other's insides.
"""

import asyncio
import socket
from functools import partial
from http import HTTPStatus
from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from core_ops.errors import OpserveError, Unavailable
from service.engine.admission import SMALL
from service.engine.record import new_request_id
from service.rest.exchange import HAS_ARRIVED
from service.rest.incoming import IncomingBody
from service.rest.problems import HttpRefusal, problem
from service.rest.responses import TAKES_VIEWS
from service.rest.splitter import RequestSplitter
from service.settings import Settings

_STATE = "opserve.connection"  # in a scope's state
_VERSION = b"HTTP/1.1 "  # how every response begins
_CHECK_EVERY = 0.05  # seconds


class Connections:
    """At most `limit` are open. A new one takes the place of the one that has been idle longest."""

    def __init__(self, app: ASGIApp, settings: Settings, limit: int) -> None:
        self._app, self.settings, self._limit = app, settings, limit
        self._open: set[Connection] = set()
        self.idle: dict[Connection, None] = {}  # the longest idle first

    async def app(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The ASGI app for uvicorn to call."""
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        connection = scope["state"].pop(_STATE)
        body = connection.body
        scope["headers"] += connection.requests.framing
        scope[HAS_ARRIVED], scope[TAKES_VIEWS] = body.is_whole and len(body.pieces) < 2, True
        try:
            await self._app(scope, partial(body.receive, receive), send)
        finally:
            connection.answered()

    def add(self, connection: "Connection") -> None:
        if len(self._open) >= self._limit:
            if not self.idle:
                cause = f"the server has {self._limit:,} busy connections, its limit"
                connection.refuse(Unavailable(f"{cause}; try again shortly"))
                return
            oldest = next(iter(self.idle))
            self.remove(oldest)
            oldest.abort()
        self._open.add(connection)
        self.idle[connection] = None

    def remove(self, connection: "Connection") -> None:
        self._open.discard(connection)
        self.idle.pop(connection, None)


class Connection(asyncio.Protocol):
    def __init__(self, connections: Connections, app_state: dict[str, Any], **more: Any) -> None:
        """uvicorn passes `app_state`, which it copies into each scope, and the rest."""
        self._connections, self._loop = connections, asyncio.get_running_loop()
        self._http = HttpToolsProtocol(app_state={**app_state, _STATE: self}, **more)
        self.requests = RequestSplitter()
        self.body = IncomingBody(True, self._pass_on)  # of the last request
        self._unread = b""
        self._read_to = 0  # how much of `_unread` has been passed on
        self._is_answering = self._has_written = False
        self._is_write_paused = False  # the client has yet to read earlier answers
        self._is_paused = self._is_closing = self._has_eof = False
        self._unwritten: list[bytes] = []
        self._written_ahead = 0  # bytes of the coming response that `_check_if_gone` has sent

    # What the socket's transport calls.

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self.get_extra_info = transport.get_extra_info
        self._active_at = self._loop.time()
        self._timer = self._loop.call_later(
            self._connections.settings.idle_timeout, self._close_if_idle
        )
        self._http.connection_made(self)  # type: ignore[arg-type]
        self._connections.add(self)

    def data_received(self, data: bytes) -> None:
        if not self._is_closing:
            self._unread, self._read_to = self._unread[self._read_to :] + data, 0
            self._pass_on()

    def eof_received(self) -> bool:
        """A client may shut its side once it has sent its requests, and still read the answers."""
        self._has_eof = True
        if self._is_closing:
            return False
        self._pass_on()
        self._timer.cancel()
        self._check_if_gone()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_closing, self._unread = True, b""
        self.body.discard()
        self._timer.cancel()
        self._connections.remove(self)
        self._http.connection_lost(exc)

    def pause_writing(self) -> None:
        self._is_write_paused = True
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._is_write_paused = False
        self._http.resume_writing()
        self._loop.call_soon(self._pass_on)

    # What uvicorn calls, as on a transport.

    def pause_reading(self) -> None:
        """Ignored: uvicorn is given no body and no second request, so it buffers nothing."""

    resume_reading = pause_reading

    def write(self, data: bytes) -> None:
        """Written apart, a response's head and body would be two packets that each wake the
        client. So what is small waits for the end of this turn of the event loop."""
        if not data or self.is_closing():
            return
        self._unwritten.append(data[self._written_ahead :])
        self._has_written, self._written_ahead = True, 0
        if len(data) > SMALL:
            self._flush()
        elif len(self._unwritten) == 1:
            self._loop.call_soon(self._flush)

    def is_closing(self) -> bool:
        return self._is_closing or self._transport.is_closing()

    def close(self) -> None:
        """Closing with bytes unread resets the connection, and the client loses its answer. So
        what is left of a request is read and dropped first, for a limited time."""
        if self.is_closing():
            return
        self._flush()
        self._is_closing, self._unread = True, b""
        self.body.discard()
        if self._has_eof or not self.requests.is_in_body:
            self._transport.close()
            return
        self._transport.write_eof()
        self._pause_if(False)
        self._timer.cancel()
        self._timer = self._loop.call_later(self._connections.settings.client_timeout, self.abort)

    def abort(self) -> None:
        self._transport.abort()

    # What `Connections` calls.

    def answered(self) -> None:
        self._is_answering, self._active_at = False, self._loop.time()
        self.body.discard()
        if not self._transport.is_closing():
            self._connections.idle[self] = None
        if self._is_paused or self._unread or self._has_eof:
            self._loop.call_soon(self._pass_on)

    def refuse(self, error: OpserveError) -> None:
        response = problem(error, "", new_request_id().decode())
        status = HTTPStatus(response.status_code)
        lines = [b"%b%d %b" % (_VERSION, status, status.phrase.encode()), b"connection: close"]
        lines += [b"%b: %b" % header for header in response.raw_headers]
        if not self._is_answering or not self._has_written:
            self.write(b"\r\n".join([*lines, b"", bytes(response.body)]))
        self.close()

    def _flush(self) -> None:
        pieces, self._unwritten = self._unwritten, []
        if pieces and not self.is_closing():
            self._transport.writelines(pieces)

    def _pass_on(self) -> None:
        """Pass on what can be used now. While more than that has arrived, reading pauses."""
        requests, data = self.requests, self._unread
        try:
            while self._read_to < len(data) and not self.is_closing():
                if requests.is_in_body:
                    piece, self._read_to = requests.take_body(data, self._read_to)
                    if self._is_answering:  # or else it has been refused
                        self.body.add(piece, is_last=not requests.is_in_body)
                elif self._is_answering or self._is_write_paused:
                    break
                else:
                    head, self._read_to = requests.take_head(data, self._read_to)
                    if head:
                        self._begin(head)
        except HttpRefusal as refusal:
            self.refuse(refusal)
        if self.is_closing():
            return
        if self._read_to == len(data):
            self._unread, self._read_to = b"", 0
        if not self._has_eof:
            self._pause_if(bool(self._unread) or self.body.is_full)
        elif not self._unread and (requests.is_in_body or not self._is_answering):
            self.close()

    def _begin(self, head: bytes) -> None:
        self._is_answering, self._has_written = True, False
        self._connections.idle.pop(self, None)
        self.body = IncomingBody(not self.requests.is_in_body, self._pass_on)
        self._http.data_received(head)

    def _pause_if(self, is_full: bool) -> None:
        if is_full != self._is_paused:
            self._is_paused = is_full
            (self._transport.pause_reading if is_full else self._transport.resume_reading)()

    def _close_if_idle(self) -> None:
        left = self._connections.settings.idle_timeout
        if not self._is_answering:
            left -= self._loop.time() - self._active_at
        if left > 0:
            self._timer = self._loop.call_later(left, self._close_if_idle)
        else:
            self.close()

    def _check_if_gone(self) -> None:
        """A client that has gone looks like one that has only shut its side, until it is sent
        something: then it resets. So it is sent the start of its response, which is known."""
        if self.is_closing():
            return
        if self.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.abort()
            return
        self._timer = self._loop.call_later(_CHECK_EVERY, self._write_ahead)

    def _write_ahead(self) -> None:
        if not (self._has_written or self._written_ahead or self.is_closing()):
            self._transport.write(_VERSION)
            self._written_ahead = len(_VERSION)
        self._check_if_gone()
