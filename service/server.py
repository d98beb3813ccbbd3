"""Starting and stopping the server."""

import asyncio
import gc
import os
import signal
import socket
from importlib.util import find_spec

import uvloop

from core_ops.errors import Unavailable
from service.engine import host, logs
from service.engine.pool.pool import Pool
from service.settings import Settings, variable

_BACKLOG = 4096


def serve(settings: Settings) -> None:
    """Returns after SIGTERM or SIGINT, once the requests in flight have been answered."""
    if settings.models and not settings.models.is_dir():
        raise NotADirectoryError(f"--models takes a folder, and {settings.models} is not one")
    if settings.grpc_port is not None:
        _prepare_for_grpc()
    if settings.cache_dir:  # the kernel cache reads it, here and in the workers
        os.environ[variable("cache_dir")] = str(settings.cache_dir)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    host.keep_freed_memory()
    logs.configure(settings.log_level)
    with _listen(settings) as listener:
        uvloop.run(_serve(settings, listener))


def _prepare_for_grpc() -> None:
    if not all(map(find_spec, ["grpc", "grpc_health"])):
        raise Unavailable("--grpc-port needs gRPC; install it with: pip install 'opserve[grpc]'")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # a new worker execs at once
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own log is not JSON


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
    jobs = (
        "service.engine.open_inference.jobs" if settings.grpc_port is None else "service.rpc.jobs"
    )
    pool = Pool(settings, settings.workers or host.usable_cpus(), jobs)
    pool.start()
    try:
        await asyncio.sleep(0)  # the workers now import what they need while this process does
        gc.disable()
        from service.engine.engine import Engine
        from service.rest.listener import HttpServer

        engine = Engine(settings, pool)
        rpc = None
        if settings.grpc_port is not None:
            from service.rpc.listener import RpcServer

            rpc = RpcServer(engine, settings.grpc_port)
        server = HttpServer(engine, _BACKLOG, rpc)
        gc.freeze()  # a full collection of Numba's objects would stall the loop for 0.1 s
        gc.enable()
        engine.start()
        try:
            if rpc:
                await rpc.start()
            if not signals:
                await server.serve([listener])
        finally:
            if rpc:
                await rpc.close()
            engine.close()
    finally:
        await pool.close()
