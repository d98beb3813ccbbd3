"""A request whose body is admitted, read and handed to a worker as it is."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from time import perf_counter

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from core_ops.errors import quote
from service.engine.admission import SMALL, Ticket
from service.engine.engine import Engine
from service.engine.pool.job import Bytes, Chunks, Job, JobResult
from service.engine.pool.pool import ClientGone
from service.engine.record import RequestRecord
from service.engine.versions import ModelVersion
from service.protocol import framing
from service.protocol.requests import Query, Wire
from service.rest.problems import HttpRefusal
from service.rest.responses import LargeResponse

JSON = "application/json"
HAS_ARRIVED = "opserve.has_arrived"  # in a scope: the server knows that it has the whole body

_ENCODINGS = {b"gzip": "gzip", b"x-gzip": "gzip", b"deflate": "deflate", b"identity": None}
_JSON_LENGTH = framing.LENGTH_HEADER.lower().encode()


class Exchange(Request):
    """FastAPI would parse a body on the event loop, where a large one stalls every other client.
    So an endpoint takes this, and a worker checks the body against its pydantic model."""

    def __init__(
        self, request: Request, engine: Engine, record: RequestRecord, headers: dict[bytes, bytes]
    ) -> None:
        super().__init__(request.scope, request.receive)
        self.engine, self.record, self.header = engine, record, headers.get
        self._model: ModelVersion | None = None

    @property
    def json_length(self) -> int | None:
        """Of the inflated body's JSON, if binary tensors follow it."""
        header = self.header(_JSON_LENGTH)
        return None if header is None else framing.parse_length(header.decode("latin-1"))

    @property
    def wire(self) -> Wire:
        has_query = self.scope["query_string"]
        return Wire(self.json_length, bool(has_query) and Query.read(self.query_params).values)

    @property
    def encoding(self) -> str | None:
        header = self.header(b"content-encoding") or b"identity"
        if header.lower() not in _ENCODINGS:
            raise HttpRefusal(
                415,
                f"the Content-Encoding {quote(header.decode('latin-1'))} is not supported;"
                " use gzip, deflate or none",
                {"accept-encoding": "gzip, deflate"},
            )
        return _ENCODINGS[header.lower()]

    @contextmanager
    def using(self, name: str, version: str) -> Iterator[ModelVersion]:
        """A stored model, in whose queue this request's job will wait."""
        with self.engine.models.using(name, version) as self._model:
            self.record.target = name
            yield self._model

    async def read(self) -> tuple[list[Bytes], Ticket]:
        """Admit the request, and only then read its body, which is still in `self.encoding`."""
        record = self.record
        declared = int(self.header(b"content-length", 0))
        ticket = record.ticket = self.engine.admit(
            declared, self._model.name if self._model else ""
        )
        ticket.until_gone, record.stages = self._until_gone, ticket.stages
        if self.scope.get(HAS_ARRIVED):  # so it needs no timer
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientGone
            chunks: list[Bytes] = [message["body"]]
            record.received = len(message["body"])
            ticket.grow_to(record.received)
        else:
            chunks = await self._read_in_time(ticket)
        record.stages["read"] = perf_counter() - record.started
        return chunks, ticket

    async def run(
        self, function: Callable[..., JobResult[Chunks]], *arguments: object
    ) -> JobResult[list[Bytes]]:
        """Read the body, and call `function(body, *arguments)` in a worker."""
        encoding = self.encoding
        body, ticket = await self.read()
        return await self.engine.run(Job(function, arguments, body, encoding), ticket, self._model)

    def respond(self, chunks: list[Bytes], media_type: str) -> Response:
        if sum(map(len, chunks)) <= SMALL:
            if ticket := self.record.ticket:  # no client can hold up an answer this small
                ticket.release()
            return Response(b"".join(chunks), media_type=media_type)
        return LargeResponse(chunks, media_type, self.engine.settings.client_timeout)

    def framed(self, chunks: list[Bytes], json_length: int | None) -> Response:
        """JSON, or with `json_length`, JSON that binary tensors follow."""
        if json_length is None:
            return self.respond(chunks, JSON)
        response = self.respond(chunks, framing.MEDIA_TYPE)
        response.raw_headers.append((_JSON_LENGTH, b"%d" % json_length))
        return response

    async def _read_in_time(self, ticket: Ticket) -> list[Bytes]:
        chunks: list[Bytes] = []
        record, max_wait, milestone = self.record, self.engine.settings.client_timeout, SMALL
        try:
            async with asyncio.timeout(max_wait) as timeout, aclosing(self.stream()) as stream:
                async for chunk in stream:
                    chunks.append(chunk)
                    record.received += len(chunk)
                    ticket.grow_to(record.received)
                    if record.received >= milestone:
                        milestone = record.received + SMALL
                        timeout.reschedule(asyncio.get_running_loop().time() + max_wait)
        except TimeoutError:
            cause = f"the body came too slowly; send {SMALL:,} bytes or more every {max_wait:g} s"
            raise HttpRefusal(408, cause) from None
        except ClientDisconnect:
            raise ClientGone from None
        return chunks

    async def _until_gone(self) -> None:
        if (await self.receive())["type"] != "http.disconnect":
            await asyncio.Future()  # a middleware replays the body, and so hides a disconnection
