"""Sequences, streams and photos, on one server with two workers."""

import io
import json
import queue
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from tritonclient.utils import InferenceServerException

from tests.service.calls import assert_problem, elements, noise, one_node_graph, scalar
from tests.service.test_triton_clients import Client
from tests.service.test_triton_repository import write_files
from tests.support.server import PATIENCE, Server, wait_until
from tests.tflite import streaming

ROW = {"type": "TENSOR_FLOAT32", "shape": [None, None]}
SUMMING = """max_batch_size: 4
sequence_batching { max_sequence_idle_microseconds: %d
  control_input { name: "last" control { kind: CONTROL_SEQUENCE_END fp32_false_true: [0, 100] } }
  state { input_name: "h" output_name: "next" data_type: TYPE_FP32 dims: [ -1 ]
          initial_state { data_type: TYPE_FP32 dims: [ 1 ] zero_data: true } } }"""
ONE = np.float32([[1]])


def summing(op="ADD"):
    """The running sum of x, and 100 more in the answer to the last request."""
    nodes = (op, ["h", "x", "none"], "next"), ("ADD", ["next", "last", "none"], "y")
    return {
        "operands": dict.fromkeys(["x", "h", "last", "next", "y"], ROW)
        | {"none": scalar("INT32", 0)},
        "operations": [{"op": op, "inputs": xs, "outputs": [y]} for op, xs, y in nodes],
        "inputs": ["x", "h", "last"],
        "outputs": ["y", "next"],
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, image = tmp_path_factory.mktemp("sequences"), ROW | {"shape": [1, None, None, 3]}
    files = {f"{name}/1/model.json": summing() for name in ("sum", "hasty", "rolled")}
    files |= {f"{name}/config.pbtxt": SUMMING % 600e6 for name in ("sum", "rolled")}
    files |= {"hasty/config.pbtxt": SUMMING % 1000, "image.json": one_node_graph("ABS", image)}
    files |= {
        "pixel/1/model.json": one_node_graph("ABS", ROW | {"shape": [1, 1, 1, 3]}),
        "pixel/config.pbtxt": 'output { name: "y" label_filename: "labels.txt" }',
        "pixel/labels.txt": "red\ngreen\nblue\n",
    }
    write_files(root, files)
    (root / "counter.tflite").write_bytes(streaming.counter().build())
    return root


@pytest.fixture(scope="module")
def running(folder):
    limits = "--max-sequences", "4", "--max-sequence-bytes", "100000", "--max-pixels", "10000"
    with Server("--workers", "2", "--grpc-port", "0", "--models", folder, *limits) as server:
        yield server
        assert not server.events("bug")


@pytest.fixture(params=["binary", "json", "grpc"])
def client(running, request):
    client = Client(running, request.param)
    yield client
    client.triton.close()


def step(client, id, x=ONE, model="sum", **flags):
    flags = {key if "_" in key else f"sequence_{key}": value for key, value in flags.items()}
    return client.run(model, x, sequence_id=id, **flags)


def test_interleaved_sequences_keep_their_own_state_until_they_end(client):
    assert [step(client, id, start=True) for id in (7, "7")] == [[[1]], [[1]]]
    assert step(client, 7, 2 * ONE) == [[3]]
    client.assert_refuses(lambda: step(client, 7, ONE[0]), "INVALID_ARGUMENT", "'x'")
    assert (step(client, "7", end=True), step(client, 7, end=True)) == ([[102]], [[104]])
    client.assert_refuses(lambda: step(client, 7), "INVALID_ARGUMENT", "not open", "sequence_start")
    client.assert_refuses(lambda: client.run("sum", ONE), "INVALID_ARGUMENT", "sequence_id")
    metadata = client.ask("get_model_metadata", "sum")
    assert [x["name"] for x in metadata["inputs"] + metadata["outputs"]] == ["x", "y"]


def test_a_body_that_the_front_process_does_not_parse(client):
    x, way = noise((1, 5000)), "compression_algorithm"
    squeezed = {way if client.is_grpc else f"request_{way}": "gzip"}
    assert step(client, 1, x, start=True) == x.tolist()
    assert step(client, 1, x, end=True, **squeezed) == (x + x + 100).tolist()


def test_a_models_own_state_needs_no_configuration(client):
    def add(**sequence):
        amount = client.input("amount", np.float32([1, 2]))
        result = client.triton.infer(
            "counter", [amount], parameters={"signature": "add"}, **sequence
        )
        return result.as_numpy("sum").tolist()

    assert add(sequence_id=5, sequence_start=True) == add() == [11, 22]
    assert add(sequence_id=5, sequence_end=True) == [12, 24]


def test_the_limits_on_number_bytes_and_idle_time(running):
    def post(id, model="sum", size=1, **flags):
        x = {"name": "x", "datatype": "FP32", "shape": [1, size], "data": [1] * size}
        parameters = {f"sequence_{key}": value for key, value in {"id": id, **flags}.items()}
        body = {"inputs": [x], "parameters": parameters}
        return running.http.post(f"/v2/models/{model}/infer", json=body)

    assert_problem(post(1, size=30_000, start=True), 413, "--max-sequence-bytes")
    assert_problem(post(1), 422, "not open")
    assert post(1, size=15_000, start=True).is_success
    assert_problem(post(2, size=15_000, start=True), 429, "bytes")
    assert all(post(id, start=True).is_success for id in (2, 3, 4))
    assert_problem(post(5, start=True), 429, "4 sequences")
    assert running.metric("opserve_sequences") == 4
    assert 4 * 15_000 < running.metric("opserve_sequence_bytes") <= 100_000
    assert all(post(id, end=True).is_success for id in (1, 2, 3, 4))
    assert post(1, "hasty", start=True).is_success
    wait_until(lambda: "expired after 0.001 s" in post(1, "hasty").text)
    for id, flags in (-1, {}), (1.5, {}), (0, {"start": True}), (1, {"start": "yes"}):
        assert_problem(post(id, **flags), 422, "sequence_")


def test_a_sequence_outlives_the_workers_and_its_version(running, folder):
    client = Client(running, "grpc")
    assert step(client, 1, model="rolled", start=True) == [[1]]
    write_files(folder, {"rolled/1/model.json": summing("SUB")})
    running.process.send_signal(signal.SIGHUP)
    wait_until(lambda: running.events("model reloaded"))
    for worker in running.workers():
        worker.kill()
    wait_until(lambda: running.metric("opserve_worker_restarts_total") == 2)
    assert step(client, 1, model="rolled", end=True) == [[102]]
    assert step(client, 1, model="rolled", start=True, end=True) == [[99]]
    client.triton.close()


def test_a_stream_answers_in_order_and_survives_a_bad_request(running):
    client, answers = Client(running, "grpc"), queue.Queue()
    client.triton.start_stream(lambda result, error: answers.put(error or result))
    values = np.arange(60, dtype=np.float32).reshape(30, 2, 1, 1)
    for index, pair in enumerate(values):
        for id, x in enumerate(pair, 1):
            flags = {"sequence_start": index == 0, "sequence_end": index == 29}
            client.triton.async_stream_infer("sum", [client.input("x", x)], sequence_id=id, **flags)
        if index == 3:
            client.triton.async_stream_infer("none", [client.input("x", ONE)])
    results = [answers.get(timeout=PATIENCE) for _ in range(61)]
    client.triton.close()
    assert "no model 'none'" in str(results.pop(8))
    expected = values.cumsum(0).ravel() + np.repeat([0, 100], [58, 2])
    assert [x.as_numpy("y").item() for x in results] == expected.tolist()
    assert results[0].as_numpy("next") is None
    wait_until(lambda: running.metric("opserve_requests_in_flight") == 0)


def test_an_idle_stream_does_not_hold_up_a_server_that_stops():
    flags = "--workers", "1", "--grpc-port", "0", "--stop-timeout", "600"
    with Server(*flags, env={"OPSERVE_API_KEY": "k"}, wait=False) as server:
        clients, answers = [Client(server, "grpc") for _ in range(2)], queue.Queue()
        for client, key, words in zip(clients, "xk", ["API key", "no model"], strict=True):
            client.triton.start_stream(
                lambda result, error: answers.put(error), headers={"x-api-key": key}
            )
            with suppress(InferenceServerException):  # the first may have been closed already
                client.triton.async_stream_infer("none", [client.input("x", ONE)])
            assert words in str(answers.get(timeout=PATIENCE))
        server.process.terminate()
        assert "stopping" in str(answers.get(timeout=PATIENCE))
        assert server.process.wait(PATIENCE) == 0
        for client in clients:
            client.triton.close()


def test_concurrent_requests_of_one_sequence_take_turns(running):
    clients = [Client(running, "grpc") for _ in range(8)]
    step(clients[0], 9, start=True)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(step, clients, [9] * 8)) == [[[n]] for n in range(2, 10)]
    step(clients[0], 9, end=True)
    for client in clients:
        client.triton.close()


def encoded(pixels, format="PNG", **options):
    stream = io.BytesIO()
    Image.fromarray(np.uint8(pixels)).save(stream, format, **options)
    return stream.getvalue()


def send(server, model, content, query=""):
    path, headers = f"/v1/models/{model}/execute{query}", {"content-type": "image/png"}
    return server.http.post(path, content=content, headers=headers)


def test_a_photo_gives_labelled_classes(running):
    flat = np.full((16, 16, 3), [51, 255, 102])
    answer = send(running, "pixel", encoded(flat), "?top=2&values=true").json()
    assert answer["outputs"]["y"]["values"] == pytest.approx([0.2, 1, 0.4])
    assert answer["classes"] == [
        {"index": 1, "label": "green", "score": 1},
        {"index": 2, "label": "blue", "score": pytest.approx(0.4)},
    ]
    classes = send(running, "pixel", encoded(flat, "JPEG"), "?range=-1:0").json()["classes"]
    assert [x["label"] for x in classes] == ["red", "blue", "green"]


def test_a_photo_is_turned_upright(running):
    pixels, exif = np.arange(18).reshape(2, 3, 3), Image.Exif()
    exif[0x0112] = 6  # the camera was held on its side
    answer = send(running, "image", encoded(pixels, exif=exif), "?range=0:255").json()
    assert elements(answer["outputs"]["y"])[0].tolist() == np.rot90(pixels, -1).tolist()
    assert "classes" not in answer


def test_photos_that_are_refused(running):
    photo = encoded(np.random.default_rng(0).integers(0, 256, (50, 50, 3)))
    for bad in b"", photo[:2000], encoded(np.zeros((4, 4, 3)), "BMP"), json.dumps({}).encode():
        assert_problem(send(running, "pixel", bad), 400, "JPEG or PNG")
    assert_problem(send(running, "pixel", encoded(np.zeros((101, 100)))), 413, "10,000 pixels")
    assert_problem(send(running, "sum", photo), 422, "has 3")
    for query in "range=1", "range=0:nan", "top=0":
        assert_problem(send(running, "pixel", photo, f"?{query}"), 422, query.partition("=")[0])
