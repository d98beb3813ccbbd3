"""gRPC beyond tritonclient's calls, through its generated stubs."""

import asyncio
import queue
import random
import socket
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from tritonclient.grpc import service_pb2 as messages
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub as Stub

from core_ops.errors import Overloaded
from service.rpc import messages as own_messages
from service.rpc.reader import MessageReader
from service.settings import Settings
from tests.service.calls import TYPES, noise
from tests.support.server import PATIENCE, ROOT, Server, wait_until
from tools import protos

INFER = "/inference.GRPCInferenceService/ModelInfer"
KEY = (("x-api-key", "correct-horse"),)
X = noise(4)
MAX_BODY = 2**21
CONTENTS = {
    "BOOL": "bool_contents",
    "FP32": "fp32_contents",
    "INT64": "int64_contents",
    "UINT64": "uint64_contents",
    **{f"INT{bits}": "int_contents" for bits in (8, 16, 32)},
    **{f"UINT{bits}": "uint_contents" for bits in (8, 16, 32)},
}


def connect(server):
    return grpc.insecure_channel(server.grpc, [("grpc.enable_http_proxy", 0)])


def request(x=X, model="abs", datatype="FP32", **contents):
    tensor = {"name": "x", "datatype": datatype, "shape": x.shape, "contents": contents or None}
    raw = [] if contents else [x.tobytes()]
    return messages.ModelInferRequest(model_name=model, inputs=[tensor], raw_input_contents=raw)


def assert_fails(call, code, *words):
    """Takes a future."""
    assert call.code() == code, call.details()
    for word in words:
        assert word in call.details()


@pytest.fixture
def channel(inference):
    with connect(inference) as channel:
        yield channel


@pytest.fixture(scope="module")
def tight_server(repository):
    flags = (
        f"--workers 1 --grpc-port 0 --deadline 3 --max-requests 2 --max-body-bytes {MAX_BODY}"
        " --max-bytes-in-flight 500000 --max-values 1000 --client-timeout 0.5"
    )
    env = {"OPSERVE_API_KEY": KEY[0][1]}
    with Server(*flags.split(), "--models", repository, env=env) as server:
        server.http.headers.update(KEY)
        yield server


@pytest.fixture
def tight(tight_server):
    """The server and a stub. After each test the server must be whole again."""
    with connect(tight_server) as channel:
        yield tight_server, Stub(channel)
        tight_server.wait_ready()
        in_flight(tight_server, 0)
        assert Stub(channel).ModelInfer(request(), metadata=KEY).model_name == "abs"
    wait_until(lambda: tight_server.metric("opserve_bytes_in_flight") == 0)
    assert not tight_server.events("bug")


def in_flight(server, count):
    wait_until(lambda: server.metric("opserve_requests_in_flight") == count)


@pytest.mark.parametrize("source", protos.SOURCES, ids=lambda source: source.name)
def test_the_compiled_messages_are_those_of_the_proto_file(tmp_path, source):
    protos.compile_to(source, tmp_path / "fresh")
    assert (tmp_path / "fresh").read_bytes() == source.with_suffix(".binpb").read_bytes()


def test_every_call_field_and_constant_is_as_in_the_stock_client():
    def facts(x):
        named = x.message_type or x.enum_type
        oneof = x.containing_oneof and x.containing_oneof.name
        return x.number, x.type, x.is_repeated, named and named.full_name, oneof

    stock, service = messages.DESCRIPTOR.pool, own_messages.SERVICE
    for method in service.methods:
        theirs = stock.FindMethodByName(method.full_name)
        for side in "input_type", "output_type":
            assert getattr(method, side).full_name == getattr(theirs, side).full_name
        for side in "client_streaming", "server_streaming":
            assert getattr(method, side) == getattr(theirs, side)
    files = service.file, *service.file.dependencies
    kinds = [kind for file in files for kind in file.message_types_by_name.values()]
    for kind in kinds:
        kinds += kind.nested_types
        for field in kind.fields:
            assert facts(field) == facts(stock.FindFieldByName(field.full_name)), field.full_name
            for value in field.enum_type.values if field.enum_type else ():
                theirs = stock.FindEnumTypeByName(field.enum_type.full_name)
                assert theirs.values_by_name[value.name].number == value.number


def test_typed_contents(channel):
    arrays = {name: np.array([[0, 1], [1, 1]], dtype) for name, (_, dtype) in TYPES.items()}
    arrays["UINT64"][0, 0], arrays["INT8"][0, 0], arrays["FP32"][0, 0] = 2**64 - 1, -128, np.nan
    arrays = {name: x for name, x in arrays.items() if name in CONTENTS}
    typed = messages.ModelInferRequest(model_name="typed")
    for name, x in arrays.items():
        contents = {CONTENTS[name]: x.ravel().tolist()}
        typed.inputs.add(name=f"{name} in", datatype=name, shape=x.shape, contents=contents)
    response = Stub(channel).ModelInfer(typed)
    assert list(response.raw_output_contents) == [x.tobytes() for x in arrays.values()]


def test_contents_that_disagree_are_refused(channel):
    both, two = request(fp32_contents=X.tolist()), request()
    both.raw_input_contents.append(X.tobytes())
    two.raw_input_contents.append(b"")
    for wrong, *words in [
        (both, "'x'", "both"),
        (two, "1 inputs and 2"),
        (request(int_contents=[1] * 4), "'x'", "fp32_contents"),
        (request(fp32_contents=[1]), "'x'", "needs 4"),
        (request(X[:2], "quantized", "UINT8", uint_contents=[1, 256]), "element 1", "UINT8"),
    ]:
        assert_fails(Stub(channel).ModelInfer.future(wrong), StatusCode.INVALID_ARGUMENT, *words)


def test_kserves_client_names_a_model_in_the_first_field(channel):
    Stub(channel).RepositoryModelLoad(messages.RepositoryModelLoadRequest(repository_name="abs"))
    assert Stub(channel).ModelReady(messages.ModelReadyRequest(name="abs")).ready


def test_mutated_messages_get_no_internal_error(channel):
    rng, codes, infer = random.Random(0), Counter(), channel.unary_unary(INFER)
    for valid in [request(), request(fp32_contents=X.tolist())] * 200:
        message = bytearray(valid.SerializeToString())
        message[rng.randrange(len(message))] = rng.randrange(256)
        codes[infer.future(bytes(message[: rng.choice([None, None, -1, 9])])).code()] += 1
    assert codes.keys() == {StatusCode.OK, StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND}
    assert_fails(infer.future(b"\x78\0" * 10**5), StatusCode.RESOURCE_EXHAUSTED, "fields")


def test_the_key_guards_everything_but_health(tight):
    server, stub = tight
    assert stub.ServerLive(messages.ServerLiveRequest()).live
    assert stub.ServerReady(messages.ServerReadyRequest()).ready
    with connect(server) as channel:
        check = HealthStub(channel).Check
        for service in "", "inference.GRPCInferenceService":
            assert check(HealthCheckRequest(service=service)).status == HealthCheckResponse.SERVING
        assert_fails(check.future(HealthCheckRequest(service="other")), StatusCode.NOT_FOUND)
    for name in "ServerMetadata", "ModelReady", "ModelConfig", "ModelInfer", "RepositoryIndex":
        call, empty = getattr(stub, name).future, getattr(messages, f"{name}Request")()
        assert_fails(call(empty, metadata=[("x-api-key", "no")]), StatusCode.UNAUTHENTICATED, "key")
    stub.ModelInfer(request(), metadata=[("authorization", f"Bearer {KEY[0][1]}")])
    for name in "RepositoryModelLoad", "RepositoryModelUnload":
        change = getattr(messages, f"{name}Request")(model_name="abs")
        call = getattr(stub, name).future(change, metadata=KEY)
        assert_fails(call, StatusCode.PERMISSION_DENIED, "--allow-model-changes")


def test_calls_are_counted_timed_and_logged(tight):
    server, stub = tight
    before = server.metric("opserve_requests_total", route=INFER, target="abs", status="422")
    call = stub.ModelInfer.future(request(X[None]), metadata=[*KEY, ("x-request-id", "order-7")])
    assert dict(call.trailing_metadata())["x-request-id"] == "order-7"
    assert "run;dur=" in dict(call.trailing_metadata())["server-timing"]
    wait_until(lambda: [r for r in server.events("request") if r["request_id"] == "order-7"])
    after = server.metric("opserve_requests_total", route=INFER, target="abs", status="422")
    assert after == before + 1


def test_limits_hold_on_inflated_bytes_and_typed_contents(tight):
    infer, zeros = tight[1].ModelInfer.future, np.zeros(MAX_BODY // 4, np.float32)
    for compression in grpc.Compression.NoCompression, grpc.Compression.Gzip:
        call = infer(request(zeros), metadata=KEY, compression=compression)
        assert_fails(call, StatusCode.RESOURCE_EXHAUSTED)
        assert infer(request(zeros[99:]), metadata=KEY, compression=compression).result()
    typed = request(zeros[:1001], fp32_contents=[0] * 1001)
    assert_fails(infer(typed, metadata=KEY), StatusCode.RESOURCE_EXHAUSTED, "1,000")


def test_admission_is_shared_with_http_and_a_cancelled_call_is_skipped(tight):
    (server, stub), large = tight, request(noise(150_000))
    (worker,) = server.workers()
    worker.suspend()
    running = stub.ModelInfer.future(large, metadata=KEY)
    wait_until(lambda: server.metric("opserve_bytes_in_flight"))
    full = StatusCode.RESOURCE_EXHAUSTED
    assert_fails(stub.ModelInfer.future(large, metadata=KEY), full, "bytes in flight")
    queued = stub.ModelInfer.future(request(), metadata=KEY)
    wait_until(lambda: server.metric("opserve_queued_requests") == 1)
    assert_fails(stub.ModelInfer.future(request(), metadata=KEY), full, "2 requests")
    assert server.http.post("/v2/models/abs/infer", json={}).status_code == 429
    queued.cancel()
    wait_until(lambda: server.metric("opserve_queued_requests") == 0)
    assert_fails(running, StatusCode.DEADLINE_EXCEEDED, "3 s")


def test_a_caller_that_sends_nothing_is_given_up_on(tight):
    never = queue.Queue()
    with connect(tight[0]) as channel:
        call = channel.stream_unary(INFER).future(iter(never.get, None), metadata=KEY)
        assert_fails(call, StatusCode.DEADLINE_EXCEEDED, "did not arrive")
        never.put(None)


def test_calls_whose_message_never_comes_keep_nobody_waiting(channel, inference):
    never = queue.Queue()
    stalled = [channel.stream_unary(INFER).future(iter(never.get, None)) for _ in range(200)]
    for _ in range(20):
        answer = Stub(channel).ModelInfer(request(), timeout=PATIENCE / 2)
        assert answer.raw_output_contents == [np.abs(X).tobytes()]
    assert not any(call.done() for call in stalled)
    in_flight(inference, 0)
    for call in stalled:
        call.cancel()
        never.put(None)


def test_unfinished_messages_are_refused_once_they_fill_their_budget(monkeypatch):
    # This process's true size depends on what earlier tests left for the allocator to give back.
    memory = SimpleNamespace(rss=100 * 2**20)
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: memory)

    class Unfinished:
        async def read(self):
            memory.rss += 40 * 2**20
            await asyncio.Future()

    async def main():
        reader = MessageReader(Settings(max_body_bytes=2**20), lambda: 0)
        oldest = asyncio.create_task(reader.read(Unfinished()))
        await asyncio.sleep(0.01)
        later = [reader.read(Unfinished()) for _ in range(3)]
        outcomes = await asyncio.gather(*later, return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [Overloaded] * 3
        assert not oldest.done()

    asyncio.run(main())


def test_a_lost_worker_and_then_sigterm(repository):
    flags = "--workers", "1", "--grpc-port", "0", "--models", repository
    with Server(*flags) as server, connect(server) as channel:

        def occupy():
            (worker,) = server.workers()
            worker.suspend()
            call = Stub(channel).ModelInfer.future(request())
            wait_until(lambda: server.metric("opserve_bytes_in_flight"))
            return worker, call

        watch = HealthStub(channel).Watch(HealthCheckRequest(), timeout=5 * PATIENCE)
        assert next(watch).status == HealthCheckResponse.SERVING
        worker, call = occupy()
        worker.kill()
        assert_fails(call, StatusCode.UNAVAILABLE, "killed")
        assert next(watch).status == HealthCheckResponse.NOT_SERVING
        assert next(watch).status == HealthCheckResponse.SERVING
        worker, call = occupy()
        server.process.terminate()
        assert [answer.status for answer in watch] == [HealthCheckResponse.NOT_SERVING]
        wait_until(lambda: server.events("stopping"))
        worker.resume()
        assert call.result().raw_output_contents == [np.abs(X).tobytes()]
        assert server.process.wait(PATIENCE) == 0
        assert all(line.startswith("{") for line in server.log().splitlines())


@pytest.mark.parametrize(
    ("prelude", "words"), [("sys.modules['grpc'] = None", "opserve[grpc]"), ("pass", "in use")]
)
def test_a_missing_extra_or_a_port_in_use_gets_a_message(prelude, words):
    program = f"import sys; {prelude}; from service.cli import main; main()"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = f"serve --workers 1 --port 0 --grpc-port {taken.getsockname()[1]}".split()
        command = [sys.executable, "-c", program, *flags]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr
    assert "Traceback" not in result.stderr
