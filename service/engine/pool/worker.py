"""A worker process: it runs one job at a time until the front process goes away."""

import gc
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any, BinaryIO

from core_ops.errors import OpserveError
from service.engine import host
from service.engine.memory import ALLOWANCE
from service.engine.pool.channel import (
    LARGE,
    LENGTH,
    OUT_OF_MEMORY,
    Claim,
    Compiling,
    Done,
    JobMessage,
    Region,
    frame,
)
from service.engine.pool.job import Bytes, Chunks, WorkerBug


class _Shortage(BaseException):
    """Ends a job whose claim was refused. No handler of errors on the way may swallow it."""

    def __init__(self, size: int) -> None:
        self.size = size


class _Loop:
    def __init__(self, connection: socket.socket, inbox: Region, *outboxes: Region) -> None:
        self._connection, self._inbox, self._outboxes = connection, inbox, outboxes
        self._messages: BinaryIO = connection.makefile("rb")
        self._allowance = 0  # what the job may still allocate without a claim

    def serve(self) -> None:
        # Imported here, so that the signal handlers and `_exit_with_parent` are set up first.
        from core_ops import ops
        from core_ops.kernels.jit import clock
        from core_ops.model.limits import RESERVE
        from core_ops.runtime.memory import release_dropped
        from service.protocol import bodies

        settings = self._receive()
        bodies.apply_limits(settings)
        self._inflate = partial(bodies.inflate, limit=settings.max_body_bytes)
        ops.catalogue()
        RESERVE.set(self._reserve)
        # Imported later, the jobs would count against the first request's deadline.
        has_grpc = settings.grpc_port is not None
        import_module("service.engine.open_inference.serving")
        import_module("service.rpc.jobs" if has_grpc else "service.engine.open_inference.jobs")
        clock.LISTENERS.append(lambda started: self._send(Compiling(started)))
        gc.freeze()
        gc.enable()
        self._send(Done())
        while True:
            request: JobMessage = self._receive()
            self._allowance = 0 if request.must_claim else ALLOWANCE
            done = self._run(request)
            if done.shortage:
                self._outboxes[request.outbox].shrink()
                gc.collect()
            if request.encoding or done.shortage or max(request.size, done.size) > LARGE:
                release_dropped()
                host.release_freed_memory()
            self._send(done)

    def _run(self, request: JobMessage) -> Done:
        try:
            body = self._inbox.view(request.size)
            if request.encoding:
                body = self._inflate(body, request.encoding)
            self._reserve(len(body) + 1)  # to decode it
            result = request.function(body, *request.arguments)
            del body
            size = self._outboxes[request.outbox].write(self._reserved(result.chunks))
            return Done(size, result.info)
        except _Shortage as shortage:
            return Done(shortage=shortage.size)
        except OpserveError as error:
            error.__context__ = None  # it and the traceback would keep the request's tensors alive
            return Done(error=error.with_traceback(None))
        except Exception as error:
            if host.is_out_of_memory(error):
                os._exit(OUT_OF_MEMORY)
            return Done(error=WorkerBug(traceback.format_exc()))

    def _reserve(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            self._send(Claim(size))
            if not self._receive():
                raise _Shortage(size)
            self._allowance = ALLOWANCE

    def _reserved(self, chunks: Chunks) -> Iterator[Bytes]:
        remaining = iter(chunks)
        for chunk in remaining:
            try:
                self._reserve(len(chunk))
            except _Shortage as shortage:
                shortage.size += sum(map(len, remaining))  # so that the next try is the last
                raise
            yield chunk

    def _receive(self) -> Any:
        header = self._messages.read(LENGTH.size)
        if not header:
            sys.exit()
        return pickle.loads(self._messages.read(*LENGTH.unpack(header)))

    def _send(self, message: object) -> None:
        self._connection.sendall(frame(message))


def _exit_with_parent() -> None:
    """Only the front process holds standard input open, so this ends even a busy worker."""
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    # A terminal or a service manager signals the whole group; the front process drains first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()  # importing makes no garbage, and collecting slows it
    host.keep_freed_memory()
    host.raise_oom_score()
    connection, *regions = map(int, sys.argv[1:])
    try:
        _Loop(socket.socket(fileno=connection), *map(Region, regions)).serve()
    except ConnectionError:
        sys.exit()


if __name__ == "__main__":
    main()
