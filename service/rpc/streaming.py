"""ModelStreamInfer: many inferences on one call, answered in the order that they came."""

import asyncio
from contextlib import suppress
from typing import Any

import grpc

from core_ops.errors import OpserveError, Unavailable
from service.engine.engine import Engine
from service.protocol.problems import status_of
from service.rpc import messages
from service.rpc.call import RpcCall
from service.rpc.inference import infer
from service.rpc.reader import MessageReader

_MOST_UNANSWERED = 16  # on one stream; the client's next message then waits
_POLL_EVERY = 0.2  # seconds between checks of whether the server is stopping


def method(engine: Engine, reader: MessageReader, path: str) -> Any:
    async def serve(_: object, context: Any) -> None:
        whole = RpcCall(engine, context, reader)
        try:
            whole.authorize()
            await _Stream(engine, reader, path, context).serve()
        except Exception as error:
            whole.status = whole.refuse(error)
            whole.finish(path)

    return grpc.stream_stream_rpc_method_handler(serve)


class _Stream:
    """Each message is a request of its own, for admission, metrics and the log."""

    def __init__(self, engine: Engine, reader: MessageReader, path: str, context: Any) -> None:
        self._engine, self._reader, self._path, self._context = engine, reader, path, context
        self._room = asyncio.Semaphore(_MOST_UNANSWERED)
        self._is_gone = False  # the client has stopped taking answers

    async def serve(self) -> None:
        last: asyncio.Task[None] | None = None
        try:
            while await self._room.acquire() and (message := await self._next()) is not None:
                last = asyncio.create_task(self._answer(message, last))
        except OpserveError:
            if last:
                await last
            raise
        except asyncio.CancelledError:
            if last:
                last.cancel()
            raise
        if last:
            await last

    async def _next(self) -> bytes | None:
        """An idle stream must not hold up a server that is stopping."""
        reading = asyncio.create_task(self._reader.read_next(self._context, None))
        try:
            while not (self._engine.is_stopping or self._is_gone):
                if (await asyncio.wait([reading], timeout=_POLL_EVERY))[0]:
                    return reading.result()
        finally:
            reading.cancel()
        raise Unavailable("the server is stopping, or the client has not read its answers")

    async def _answer(self, message: bytes, earlier: asyncio.Task[None] | None) -> None:
        call = RpcCall(self._engine, self._context, self._reader)
        call.received = len(message)
        try:
            try:
                answer, status = messages.streamed(await infer(call, message)), 200
            except Exception as error:
                refusal = call.refusal(error)
                answer, status = _refused(message, refusal), status_of(refusal)
            call.timing()
            if earlier:
                await earlier
            self._is_gone = self._is_gone or not await call.write(answer)
            call.status = 0 if self._is_gone else status
        finally:
            if earlier:
                earlier.cancel()
            call.finish(self._path)
            self._room.release()


def _refused(message: bytes, refusal: OpserveError) -> bytes:
    """With the request's id, so that a client can tell which it was."""
    response = {"error_message": refusal.detail, "infer_response": {}}
    with suppress(OpserveError):
        response["infer_response"] = {"id": messages.request_part(message, "id").id}
    return messages.serialize("ModelStreamInferResponse", response)
