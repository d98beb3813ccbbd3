"""uvicorn's HTTP/1.1 connection, with bounds on what happens before a request exists."""

import asyncio
from collections.abc import Callable

import httptools
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.engine.record import new_request_id
from service.rest.exchange import HAS_ARRIVED, HOLD_HEAD, RECEIVE_INTO
from service.rest.outlet import Outlet
from service.rest.problems import HttpRefusal, problem
from service.rest.receiver import Receiver

MAX_HEAD_BYTES = 64 * 1024


class Connection(HttpToolsProtocol):
    _head_bytes = 0
    _is_out_of_step = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._outlet = Outlet(transport)
        self._close_when_idle()

    def data_received(self, data: bytes) -> None:
        if self._is_out_of_step:
            return
        cycle, was_in_head = self.cycle, self.cycle is None or self.cycle.scope is not self.scope
        self._unset_keepalive_if_required()
        self._parse(data)
        if self.cycle is not cycle:
            self._head_bytes = 0
            if self.cycle.more_body:
                self.cycle.scope["state"][RECEIVE_INTO] = self._receive_into
            else:
                self.cycle.scope["state"][HAS_ARRIVED] = True
        elif not self.transport.is_closing():
            self._head_bytes += len(data) if was_in_head else 0
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(431, f"the request's headers exceed {MAX_HEAD_BYTES:,} bytes")
            elif cycle is None or cycle.response_complete:
                self._close_when_idle()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            if self.cycle is not None:
                vars(self.cycle)["transport"] = self._outlet
                self.cycle.scope["state"][HOLD_HEAD] = self._outlet.hold_head

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_body(self, body: bytes) -> None:
        """Hands a chunk on as it is, where uvicorn would copy it twice."""
        cycle = self.cycle
        if cycle.body or cycle.response_complete or len(body) <= HIGH_WATER_LIMIT:
            if type(cycle.body) is not bytearray:
                cycle.body = bytearray(cycle.body)
            super().on_body(body)
        else:
            vars(cycle)["body"] = body
            self.flow.pause_reading()
            cycle.message_event.set()

    def _parse(self, data: bytes) -> None:
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                data = b""
            except httptools.HttpParserUpgrade as upgrade:
                head = self._head_without_upgrade()
                data = head and head + data[upgrade.args[0] :]
                self._restart_parser()
        self._refuse(400, "the request is not valid HTTP/1.1")

    def _head_without_upgrade(self) -> bytes:
        """Java's client and `curl --http2` offer h2c, and the parser would skip their bodies."""
        kept = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):  # CONNECT
            return b""
        version = self.parser.get_http_version().encode()
        return b"%b %b HTTP/%b\r\n%b\r\n" % (
            self.parser.get_method(),
            self.url,
            version,
            b"".join(kept),
        )

    def _restart_parser(self) -> None:
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does

    async def _receive_into(self, buffer: memoryview, on_progress: Callable[[int], None]) -> None:
        """Fill `buffer` with all that is left of the body, unless the client goes.

        The parser would copy it twice, and wake the request for every piece.
        """
        if self.transport.is_closing():
            return
        ended = self.loop.create_future()

        def end() -> None:
            self._read_with(self)
            if not ended.done():
                ended.set_result(None)

        receiver = Receiver(self, buffer, on_progress, end)
        self._read_with(receiver)
        self._restart_parser()
        self.cycle.more_body = False
        try:
            await ended
        except asyncio.CancelledError:  # what follows is not the start of a request
            self._read_with(self)
            self._is_out_of_step, self.cycle.keep_alive = True, False
            raise
        finally:
            receiver.let_go()

    def _read_with(self, protocol: asyncio.BaseProtocol) -> None:
        if not self.transport.is_closing():
            self.flow.pause_reading()  # uvloop chooses how to read when it resumes
            self.transport.set_protocol(protocol)
            self.flow.resume_reading()

    def _refuse(self, status: int, detail: str) -> None:
        (body,), _, headers = problem(HttpRefusal(status, detail), "", new_request_id().decode())
        head = b"".join(b"%b: %b\r\n" % header for header in headers)
        ending = b"content-length: %d\r\nconnection: close\r\n\r\n" % len(body)
        self.transport.write(STATUS_LINE[status] + head + ending + body)
        self.transport.close()

    def _close_when_idle(self) -> None:
        self._unset_keepalive_if_required()
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )
