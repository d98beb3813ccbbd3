"""Starting and stopping the server: as an ASGI app, or as `opserve serve`.

What is heavy is imported late, so that `serve` can start the workers first.
"""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

import uvloop

from core_ops.errors import Unavailable
from service.engine import host, logs
from service.engine.pool.pool import Pool
from service.engine.pool.process import DESCRIPTORS_PER_WORKER
from service.settings import Settings

if TYPE_CHECKING:
    from fastapi import FastAPI
    from fastapi.params import Depends

    from service.engine.engine import Engine
    from service.rpc.listener import RpcServer

_BACKLOG = 4096
_MOST_FILES = 65_536  # a hard limit may be a billion, and each connection takes memory
_SPARE_FILES = 96  # for the event loop, the log, the kernel cache and models' files
_START_SECONDS = 30  # ASGI servers give up on a lifespan that takes a minute


def create_app(
    settings: Settings | None = None, *, dependencies: "Sequence[Depends]" = ()
) -> "FastAPI":
    """The FastAPI app, by default with the settings of the OPSERVE_* variables. Its lifespan starts
    and stops the workers. `dependencies` apply to every route."""
    from service.rest.app import build_app
    from service.rest.lifespan import Lifespan

    settings = settings or Settings.from_environment()
    return build_app(
        settings, Lifespan(partial(_within_an_app, settings)), dependencies=dependencies
    )


def serve(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT, once the requests in flight have been answered."""
    logs.configure(settings.log_level)
    with _listen(settings) as listener:
        uvloop.run(_serve(settings, listener))


class _Running(NamedTuple):
    engine: "Engine"
    rpc: "RpcServer | None"
    max_connections: int  # over HTTP


@asynccontextmanager
async def _running(settings: Settings) -> AsyncIterator[_Running]:
    """The engine, and gRPC if it is asked for."""
    if settings.grpc_port is not None:
        _prepare_for_grpc()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    host.keep_freed_memory()
    files = _raise_file_limit()
    async with AsyncExitStack() as stack:
        pool, rpc = Pool(settings), None
        stack.push_async_callback(pool.close)
        pool.start()
        await asyncio.sleep(0)  # the workers now import what they need while this process does
        from service.engine.engine import Engine

        engine = await stack.enter_async_context(Engine(settings, pool))
        connections = max(files - _SPARE_FILES - DESCRIPTORS_PER_WORKER * engine.workers, 4)
        if settings.grpc_port is not None:
            from service.rpc.listener import RpcServer

            rpc = RpcServer(engine, settings.grpc_port, connections // 4)
            connections -= connections // 4
            await stack.enter_async_context(rpc)
        yield _Running(engine, rpc, connections)


@asynccontextmanager
async def _within_an_app(settings: Settings) -> AsyncIterator["Engine"]:
    """An app's first caller expects it to work, so this waits a while for the models to load."""
    log = logging.getLogger("opserve")
    log.setLevel(settings.log_level.name)
    if not log.hasHandlers():
        log.addHandler(logs.JsonLines())
    async with _running(settings) as (engine, rpc, _):
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                while engine.is_starting:
                    await asyncio.sleep(0.02)
        try:
            yield engine
        finally:
            engine.is_stopping = True
            if rpc:
                await rpc.drain()


def _prepare_for_grpc() -> None:
    if not all(map(find_spec, ["grpc", "grpc_health"])):
        raise Unavailable("--grpc-port needs gRPC; install it with: pip install 'opserve[grpc]'")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # a new worker execs at once
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own log is not JSON


def _raise_file_limit() -> int:
    """How many files this process may then have open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    if 0 <= soft < wanted:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (ValueError, OSError):  # macOS allows less than its hard limit says
            return soft
    return wanted


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.create_server(
        (settings.host, settings.port),
        family=family,
        backlog=_BACKLOG,
        dualstack_ipv6=settings.host == "::",
    )
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # frees the buffers of a client that stopped reading
        milliseconds = min(int(3000 * settings.client_timeout), 2**31 - 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return listener


async def _serve(settings: Settings, listener: socket.socket) -> None:
    # These cover start-up, and absorb the signal that uvicorn raises again once it has drained.
    signals: list[int] = []
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda received, _: signals.append(received))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the folder has been read once
    gc.disable()  # importing makes no garbage, and collecting slows it
    async with _running(settings) as (engine, rpc, max_connections):
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, engine.reloader.check_soon)
        from service.rest.listener import HttpServer

        server = HttpServer(engine, _BACKLOG, max_connections, rpc)
        gc.freeze()  # a full collection of Numba's objects would stall the loop for 0.1 s
        gc.enable()
        if not signals:
            await server.serve([listener])
