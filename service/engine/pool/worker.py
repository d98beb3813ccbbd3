"""A worker process: it runs one job at a time until the front process goes away."""

import gc
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, BinaryIO

from core_ops.errors import OpserveError
from service.engine import host
from service.engine.pool.channel import LARGE, LENGTH, OUT_OF_MEMORY, Compiling, Done, Region, frame
from service.engine.pool.job import Answer, WorkerBug


class _Loop:
    def __init__(self, connection: socket.socket, inbox: Region, *outboxes: Region) -> None:
        self._connection, self._inbox, self._outboxes = connection, inbox, outboxes
        self._messages: BinaryIO = connection.makefile("rb")

    def serve(self) -> None:
        # Imported here, so that the signal handlers and the lifeline come first.
        from core_ops import ops
        from core_ops.kernels.jit import clock
        from service.protocol import bodies

        settings, jobs_module = self._receive()
        bodies.apply_limits(settings)
        self._inflate = partial(bodies.inflate, limit=settings.max_body_bytes)
        ops.catalogue()
        import_module(jobs_module)  # now, or it would count against the first request's deadline
        clock.LISTENERS.append(lambda started: self._send(Compiling(started)))
        gc.freeze()
        gc.enable()
        self._send(Done())
        while True:
            function, arguments, size, encoding, outbox = self._receive()
            done = self._run(function, arguments, size, encoding, self._outboxes[outbox])
            if size > LARGE:
                self._inbox.shrink()
            if encoding or max(size, done.size) > LARGE:
                host.release_freed_memory()
            self._send(done)

    def _run(
        self,
        function: Callable[..., Answer],
        arguments: tuple[Any, ...],
        size: int,
        encoding: str | None,
        outbox: Region,
    ) -> Done:
        try:
            body = self._inbox.view(size)
            answer = function(self._inflate(body, encoding) if encoding else body, *arguments)
            del body
            return Done(outbox.write(answer.chunks), answer.info)
        except OpserveError as error:
            error.__context__ = None  # it and the traceback would keep the request's tensors alive
            return Done(error=error.with_traceback(None))
        except Exception as error:
            if host.is_out_of_memory(error):
                os._exit(OUT_OF_MEMORY)
            return Done(error=WorkerBug(traceback.format_exc()))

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
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()  # importing makes no garbage, and collecting slows it
    host.keep_freed_memory()
    host.volunteer_for_oom_kill()
    connection, *regions = map(int, sys.argv[1:])
    try:
        _Loop(socket.socket(fileno=connection), *map(Region, regions)).serve()
    except ConnectionError:
        sys.exit()


if __name__ == "__main__":
    main()
