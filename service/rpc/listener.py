"""The gRPC server, on the event loop that serves HTTP."""

import grpc
from grpc_health.v1 import health_pb2_grpc

from service.engine.admission import SMALL
from service.engine.engine import Engine
from service.engine.host import address
from service.rpc import inference, streaming
from service.rpc.call import method
from service.rpc.health import Health
from service.rpc.messages import SERVICE
from service.rpc.reader import MessageReader


class RpcServer:
    def __init__(self, engine: Engine, port: int, max_connections: int) -> None:
        settings = self._settings = engine.settings
        options = {
            "grpc.max_receive_message_length": min(settings.max_body_bytes, 2**31 - 1),
            # Otherwise it buffers megabytes of every call before the call has shown its key.
            "grpc.http2.bdp_probe": 0,
            "grpc.http2.lookahead_bytes": 4 * SMALL,
            "grpc.max_allowed_incoming_connections": max_connections,
            "grpc.max_connection_idle_ms": _milliseconds(settings.idle_timeout),
            "grpc.server_handshake_timeout_ms": _milliseconds(settings.client_timeout),
            "grpc.so_reuseport": 0,  # or a second server would share the port unnoticed
        }
        self._server = grpc.aio.server(options=list(options.items()))
        reader = MessageReader(settings, lambda: engine.held_bytes)
        handlers = inference.HEALTH | inference.GUARDED
        methods = {
            name: method(
                engine,
                reader,
                f"/{SERVICE.full_name}/{name}",
                handlers[name],
                name in inference.HEALTH,
            )
            for name in handlers
        }
        path = f"/{SERVICE.full_name}/ModelStreamInfer"
        methods["ModelStreamInfer"] = streaming.method(engine, reader, path)
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE.full_name, methods)]
        )
        health_pb2_grpc.add_HealthServicer_to_server(Health(engine), self._server)
        wanted = address(settings.host, port)
        try:
            self.address = address(settings.host, self._server.add_insecure_port(wanted))
        except RuntimeError:
            raise OSError(f"gRPC cannot listen on {wanted}; is the port in use?") from None

    async def __aenter__(self) -> None:
        await self._server.start()

    async def drain(self) -> None:
        await self._server.stop(self._settings.stop_timeout)

    async def __aexit__(self, *_: object) -> None:
        await self._server.stop(None)


def _milliseconds(seconds: float) -> int:
    return min(int(1000 * seconds), 2**31 - 2)
