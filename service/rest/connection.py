"""uvicorn's HTTP/1.1 connection, with bounds on what happens before a request exists."""

import asyncio

from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.engine.visit import new_request_id
from service.rest.exchange import HAS_ARRIVED
from service.rest.problems import HttpRefusal, problem

MAX_HEAD_BYTES = 64 * 1024


class Connection(HttpToolsProtocol):
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_when_idle()

    def data_received(self, data: bytes) -> None:
        cycle, was_in_head = self.cycle, self.cycle is None or self.cycle.scope is not self.scope
        super().data_received(data)
        if self.cycle is not cycle:
            self._head_bytes = 0
            self.cycle.scope["state"][HAS_ARRIVED] = not self.cycle.more_body
        elif not self.transport.is_closing():
            self._head_bytes += len(data) if was_in_head else 0
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(431, f"the request's headers exceed {MAX_HEAD_BYTES:,} bytes")
            elif cycle is None or cycle.response_complete:
                self._close_when_idle()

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

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not valid HTTP/1.1")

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
