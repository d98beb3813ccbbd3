"""The job of an inference, whichever transport it came by."""

import pickle
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from core_ops.errors import OpserveError
from core_ops.wire.encoding import Json
from service.engine.jobs.models import interface_of
from service.engine.open_inference import batching
from service.engine.pool.job import Bytes, Chunks, JobResult
from service.engine.statistics import Timed, Timing
from service.protocol.open_inference import inference, sequences
from service.protocol.open_inference.inference import Call, Output
from service.protocol.open_inference.interface import Interface


class Served(NamedTuple):
    """The version of a model that a request has been given."""

    key: int
    name: str
    version: str


class Codec(Protocol):
    """How a transport writes requests and answers."""

    def first_shape(self, body: list[Bytes]) -> list[int] | None:
        """Of the first input, if it is cheap to find. It only guides which requests are grouped."""

    def parameters(self, body: list[Bytes]) -> Json | None:
        """The request's own, or None if they take a worker to find."""

    def read(self, body: memoryview, interface: Interface) -> object:
        """The request as its JSON would be."""

    def write(self, heading: Json, call: Call, outputs: list[Output]) -> JobResult[Chunks]: ...


def infer(body: memoryview, model: Served, codec: Codec) -> JobResult[Chunks]:
    (outcome,) = infer_together([(body, model, codec)])
    if isinstance(outcome, OpserveError):
        raise outcome
    return outcome


def infer_together(requests: Sequence[Any]) -> list[JobResult[Chunks] | OpserveError]:
    """Each request is the arguments of `infer`. One that is refused costs the others nothing."""
    decoded = [_decode(*request) for request in requests]
    ran = batching.run_all([call for call, _ in decoded if isinstance(call, Call)])
    return [
        _encode(model, codec, call, ran[call], seconds) if isinstance(call, Call) else call
        for (_, model, codec), (call, seconds) in zip(requests, decoded, strict=True)
    ]


def find_position(body: memoryview, model: Served, codec: Codec) -> JobResult[Chunks]:
    """The answer's `info` is the request's place in its sequence, if it has one."""
    request = inference.parse_request(codec.read(body, interface_of(model.key)))
    return JobResult((), sequences.position(request.parameters or {}))


def infer_in_sequence(
    body: memoryview, model: Served, codec: Codec, at: sequences.Position, state: bytes
) -> JobResult[Chunks]:
    """`state` is empty, or what the last request left: the second part of its answer's `info`."""
    interface, started = interface_of(model.key), time.perf_counter()
    kept = pickle.loads(state) if state else sequences.CarriedState({}, {})
    request = inference.parse_request(codec.read(body, interface))
    call = Call(interface, request, sequences.supplied(interface, at, kept))
    decoded = time.perf_counter()
    results, kept = sequences.step(call, kept)
    ran = batching.RunResult(results, time.perf_counter() - decoded, call.rows or 1)
    outcome = _encode(model, codec, call, ran, decoded - started)
    if isinstance(outcome, OpserveError):
        raise outcome
    info, timing = outcome.info
    return JobResult(
        outcome.chunks, Timed((info, b"" if at.is_end else pickle.dumps(kept)), timing)
    )


def _decode(body: memoryview, model: Served, codec: Codec) -> tuple[Call | OpserveError, float]:
    started = time.perf_counter()
    try:
        interface = interface_of(model.key)
        call = Call(interface, inference.parse_request(codec.read(body, interface)))
    except OpserveError as error:
        error.__context__ = None
        return error.with_traceback(None), 0.0
    return call, time.perf_counter() - started


def _encode(
    model: Served, codec: Codec, call: Call, ran: batching.RunResult | OpserveError, decoding: float
) -> JobResult[Chunks] | OpserveError:
    if isinstance(ran, OpserveError):
        return ran
    started = time.perf_counter()
    identity = {} if call.request.id is None else {"id": call.request.id}
    heading = {"model_name": model.name, "model_version": model.version, **identity}
    try:
        chunks, info = codec.write(heading, call, call.outputs(ran.results))
    except OpserveError as error:
        return error.with_traceback(None)
    encoding = time.perf_counter() - started
    timing = Timing(ran.seconds, decoding, encoding, call.rows or 1, ran.batch_rows)
    return JobResult(chunks, Timed(info, timing))
