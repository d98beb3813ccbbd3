"""OpenTelemetry spans of gRPC calls. They go wherever FastAPI sends those of HTTP requests."""

from time import perf_counter, time_ns

from opentelemetry import propagate, trace

from service.engine.record import RequestRecord

_tracer = trace.get_tracer("opserve")


def record_span(record: RequestRecord, path: str, code: str, metadata: dict[str, bytes]) -> None:
    """Of a call that has just ended, or of one message of a stream."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return  # tracing is off
    method = path.removeprefix("/")
    span = _tracer.start_span(
        method,
        propagate.extract({key: value.decode() for key, value in metadata.items()}),
        trace.SpanKind.SERVER,
        {"rpc.system.name": "grpc", "rpc.method": method, "rpc.response.status_code": code},
        start_time=time_ns() - int(1e9 * (perf_counter() - record.started)),
    )
    if record.status >= 500:
        span.set_status(trace.StatusCode.ERROR)
    span.end()
