"""A repository as Triton's users write it, through the stock clients."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from service.protocol.open_inference import config_file
from tests.service.calls import assert_problem, begin, noise, one_node_graph, scalar, tensor
from tests.service.test_triton_clients import Client, X
from tests.support.server import ROOT, Server, wait_until

ROWS = {"type": "TENSOR_FLOAT32", "shape": [None, 4]}
TABLE = noise((6, 3))
BATCHED = "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: %d }"
TYPICAL = """
# As an exporter writes it.
name: "typical"
platform: "onnxruntime_onnx"
max_batch_size: 8
default_model_filename: "net.graph"
input [ { name: "x" data_type: TYPE_FP32 dims: [ 2, 2 ] reshape: { shape: [ 4 ] } } ]
output [
  { name: "y" data_type: TYPE_FP32 dims: [ 1, 4 ] reshape { shape: 4 } label_filename: "l.txt" }
]
instance_group [ { count: 2, kind: KIND_GPU, gpus: [ 0 ] } ]
parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
model_warmup [ { name: "zeros" batch_size: 2
  inputs { key: "x" value: { data_type: TYPE_FP32 dims: [ 2, 2 ] random_data: true } } },
  { name: "short" inputs { key: "x" value: { dims: [ 2, 2 ] input_data_file: "x.raw" } } } ]
"""


def with_constant(op, name, constant, x=ROWS, order=None):
    graph = one_node_graph(op, {"type": "TENSOR_FLOAT32"})
    graph["operands"] |= {"x": x, name: constant}
    graph["operations"][0]["inputs"] = order or ["x", name]
    return graph


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_bytes(text.encode())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    absolute, floor, broken = map(one_node_graph, ["ABS", "FLOOR", "ABZ"])
    ids = {"type": "TENSOR_INT32", "shape": [None]}
    lookup = with_constant("EMBEDDING_LOOKUP", "table", tensor(TABLE), ids)
    across = with_constant("SOFTMAX", "axis", scalar("INT32", 0), order=["x", "beta", "axis"])
    across["operands"]["beta"] = scalar("FLOAT32", 1)
    files = {
        "typical/config.pbtxt": "\ufeff" + TYPICAL.replace("\n", "\r\n"),
        "typical/l.txt": "cat\r\ndog\r\nowl\r\n",
        "typical/warmup/x.raw": "123",
        "typical/1/net.graph": one_node_graph("ABS", ROWS),
        "pinned/config.pbtxt": "version_policy: { specific: { versions: [1] } } max_batchsize: 4",
        "latest/config.pbtxt": "version_policy { latest { num_versions: 1 } }",
        "unparsed/config.pbtxt": "version_policy { latest {",
        **{f"{name}/1/model.json": absolute for name in ("pinned", "latest", "unparsed")},
        **{f"{name}/2/model.json": floor for name in ("pinned", "latest", "unparsed")},
        "latest/3/model.json": broken,
        "torch/1/model.pt": "PK",
        "pipeline/config.pbtxt": 'platform: "ensemble" ensemble_scheduling { step [{}] }',
        "fixed/config.pbtxt": BATCHED % 0 + ' input { name: "x" data_type: TYPE_INT8 dims: 3 }',
        "fixed/1/model.json": one_node_graph("ABS", ROWS | {"shape": [1, 2]}),
        "lookup/config.pbtxt": BATCHED % 20_000_000,
        "lookup/1/model.json": lookup,
        "brief/config.pbtxt": BATCHED % 50_000,
        "brief/1/model.json": one_node_graph("ABS", ROWS),
        "narrow/config.pbtxt": BATCHED.replace("%d", "%d default_queue_policy { %s }")
        % (20_000_000, "max_queue_size: 1"),
        "narrow/1/model.json": lookup,
        "across/config.pbtxt": BATCHED % 20_000_000,
        "across/1/model.json": across,
    }
    root = tmp_path_factory.mktemp("triton")
    write_files(
        root, files | {"split/config.pbtxt": "max_batch_size: 4", "split/1/model.onnx/x": ""}
    )
    x, y = (helper.make_tensor_value_info(name, 1, ["n", 3]) for name in "xy")
    add, weights = (
        helper.make_node("Add", ["x", "w"], ["y"]),
        numpy_helper.from_array(TABLE[0], "w"),
    )
    model = helper.make_model(helper.make_graph([add], "split", [x], [y], [weights]))
    path = root / "split/1/model.onnx/model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return root


@pytest.fixture(scope="module")
def triton(folder):
    flags = "--workers", "1", "--grpc-port", "0", "--allow-model-changes"
    with Server(*flags, "--models", folder) as server:
        yield server
        assert not server.events("bug")


@pytest.fixture(params=["binary", "json", "grpc"])
def client(triton, request):
    client = Client(triton, request.param)
    yield client
    client.triton.close()


def warnings(server, name):
    return "\n".join(server.http.get(f"/v1/models/{name}").json()["warnings"])


def statistics(server, name):
    (found,) = server.http.get(f"/v2/models/{name}/stats").json()["model_stats"]
    return found


def test_a_version_policy_decides_what_serves(client):
    assert client.run("pinned") == [1.5, 2.25]
    assert client.run("latest") == client.run("unparsed") == [-2, 2]
    assert client.run("unparsed", model_version="1") == [1.5, 2.25]
    for name, version in ("pinned", "2"), ("latest", "1"):
        assert client.states()[name, version] == "UNAVAILABLE"
        call = lambda: client.run(name, model_version=version)  # noqa: B023, E731
        client.assert_refuses(call, "NOT_FOUND", "version_policy")


def test_the_batch_axis_reshape_and_the_file_name(client):
    for rows in 1, 3, 11:
        x = noise((rows, 2, 2))
        assert client.run("typical", x) == np.abs(x).reshape(rows, 1, 4).tolist()
    wrong = lambda: client.run("typical", noise((1, 4)))  # noqa: E731
    client.assert_refuses(wrong, "INVALID_ARGUMENT", "[-1, 2, 2]")
    assert client.run("fixed", noise((5, 2))) == np.abs(noise((5, 2))).tolist()
    config = client.ask("get_model_config", "typical")
    config = config["config"] if client.is_grpc else config
    assert (config["max_batch_size"], list(map(int, config["input"][0]["dims"]))) == (8, [2, 2])
    assert config["output"][0]["label_filename"] == "l.txt"
    assert config["instance_group"][0]["kind"] == "KIND_GPU"
    (y,) = client.ask("get_model_metadata", "typical")["outputs"]
    assert list(map(int, y["shape"])) == [-1, 1, 4]


def test_classification(client):
    def classes(model, x, count):
        as_json = {"binary_data": False} if client.is_json else {}
        top = client.module.InferRequestedOutput("y", class_count=count, **as_json)
        result = client.triton.infer(model, [client.input("x", x)], outputs=[top])
        return result.as_numpy("y").astype(str).tolist()

    x = np.float32([[1, -5, 0.5, 5], [np.nan, 0, 2, 1]]).reshape(2, 2, 2)
    assert classes("typical", x, 2) == [
        ["5.000000:1:dog", "5.000000:3"],
        ["2.000000:2:owl", "1.000000:3"],
    ]
    assert classes("pinned", X, 9) == ["2.250000:1", "1.500000:0"]


def test_what_is_not_honoured_is_named_in_the_description_and_the_log(triton):
    logged = {
        x["model"]: "".join(x["warnings"]) for x in triton.events("configuration not honoured")
    }
    for name, words in {
        "typical": ["`instance_group`", "`parameters`", "'short'", "3 bytes"],
        "pinned": ["`max_batchsize`"],
        "unparsed": ["does not parse", "1:"],
        "fixed": ["`data_type`", "`dims`", "batch size at 1"],
        "across": ["`dynamic_batching`", "SOFTMAX"],
    }.items():
        assert all(word in warnings(triton, name) and word in logged[name] for word in words), name
    assert "'zeros'" not in warnings(triton, "typical")
    assert not warnings(triton, "lookup")


def test_models_that_cannot_run_stand_in_the_index_and_inspect_agrees(triton, folder):
    index = {(x["name"], x["version"]): x for x in triton.http.post("/v2/repository/index").json()}
    assert "'model.pt'" in index["torch", "1"]["reason"]
    assert "ensemble" in index["pipeline", "1"]["reason"]
    assert not triton.events("model misplaced")
    command = sys.executable, "-m", "service", "inspect", folder, "--json"
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "'pipeline', 'torch'" in done.stderr) == (2, True)
    told = {
        (x["name"], v["version"]): v
        for x in json.loads(done.stdout)["models"]
        for v in x["versions"]
    }
    assert {key: (x["state"], x.get("reason", "")) for key, x in told.items()} == {
        key: (x["state"], x["reason"]) for key, x in index.items()
    }


def test_a_configuration_sent_with_a_load_replaces_the_folders(client):
    client.triton.load_model("pinned", config='{"version_policy": {"specific": {"versions": [2]}}}')
    assert client.run("pinned") == [-2, 2]
    load = lambda: client.triton.load_model("pinned", config='{"nme": 1}')  # noqa: E731
    client.assert_refuses(load, "INVALID_ARGUMENT", "nme")
    client.triton.load_model("pinned")
    assert client.run("pinned") == [1.5, 2.25]


def test_statistics_count_rows_executions_and_failures(triton, client):
    before = statistics(triton, "typical")
    client.run("typical", noise((5, 2, 2)))
    client.assert_refuses(lambda: client.run("typical"), "INVALID_ARGUMENT")
    (after,) = client.ask("get_inference_statistics", "typical", "1")["model_stats"]
    assert int(after["inference_count"]) == before["inference_count"] + 5
    assert int(after["execution_count"]) == before["execution_count"] + 1
    for stage in "success", "fail", "queue", "compute_input", "compute_infer", "compute_output":
        now, then = after["inference_stats"][stage], before["inference_stats"][stage]
        assert int(now["count"]) == then["count"] + 1 and int(now["ns"]) > then["ns"]
    assert 5 in [int(x["batch_size"]) for x in after["batch_stats"]]
    assert abs(int(after["last_inference"]) / 1000 - time.time()) < 60
    names = {x["name"] for x in client.ask("get_inference_statistics")["model_stats"]}
    assert "lookup" in names and "torch" not in names
    client.assert_refuses(lambda: client.ask("get_inference_statistics", "none"), "NOT_FOUND")


def look_up(server, transport, ids):
    client = Client(server, transport)
    try:
        result = client.triton.infer("lookup", [client.input("x", np.int32(ids), "INT32")])
        return result.as_numpy("y")
    except Exception as error:
        return str(error)
    finally:
        client.triton.close()


@pytest.mark.parametrize(("last", "executions"), [([5], 1), ([99], 3)])
def test_a_full_batch_leaves_at_once_and_a_bad_request_fails_alone(triton, last, executions):
    """The delay is 20 s, so nothing runs until the eighth row has come."""
    requests, before = [[0, 1], [2], [3, 4, 0, 1], last], statistics(triton, "lookup")
    with ThreadPoolExecutor(4) as pool:
        answers = list(
            pool.map(look_up, [triton] * 4, ["binary", "json", "grpc", "grpc"], requests)
        )
    for ids, answer in zip(requests, answers, strict=True):
        assert "lookups" in answer if 99 in ids else answer.tobytes() == TABLE[ids].tobytes()
    assert statistics(triton, "lookup")["execution_count"] == before["execution_count"] + executions


def body(ids):
    return {"inputs": [{"name": "x", "datatype": "INT32", "shape": [len(ids)], "data": ids}]}


def test_a_full_queue_refuses(triton):
    path, text = "/v2/models/narrow/infer", json.dumps(body([1])).encode()
    with begin(triton, path, text), begin(triton, path, text):  # one is for the idle worker
        wait_until(lambda: triton.metric("opserve_queued_requests") == 2)
        assert_problem(triton.http.post(path, content=text), 429, "max_queue_size")
    wait_until(lambda: triton.metric("opserve_queued_requests") == 0)


def test_a_batch_outlives_its_worker_and_external_data_its_file(triton, folder):
    weights = folder / "split/1/model.onnx/w.bin"
    original, (worker,) = weights.read_bytes(), triton.workers()
    weights.write_bytes(bytes(12))
    worker.suspend()
    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(look_up, [triton] * 2, ["binary", "grpc"], [[0] * 4, [1] * 4])
        gauges = "opserve_requests_in_flight", "opserve_queued_requests"
        wait_until(lambda: list(map(triton.metric, gauges)) == [2, 0])
        worker.kill()
        assert [x.tobytes() for x in answers] == [TABLE[[i] * 4].tobytes() for i in (0, 1)]
    client = Client(triton, "binary")
    assert client.run("split", TABLE) == (TABLE + TABLE[0]).tolist()
    client.triton.close()
    weights.write_bytes(original)


def test_a_request_that_hangs_up_leaves_its_batch(triton):
    path = "/v2/models/lookup/infer"
    with begin(triton, path, json.dumps(body([1] * 7)).encode()):
        wait_until(lambda: triton.metric("opserve_queued_requests") == 1)
    wait_until(lambda: triton.metric("opserve_queued_requests") == 0)
    before = statistics(triton, "lookup")
    assert triton.http.post(path, json=body([2] * 9)).status_code == 200
    assert statistics(triton, "lookup")["inference_count"] == before["inference_count"] + 9
    assert_problem(triton.http.post(path, json=body([2] * 8) | {"id": 1}), 422, "id")


def test_a_lone_request_runs_after_the_delay_and_mixed_rows_never_wait(triton, client):
    x = noise((1, 4))
    assert client.run("brief", x) == np.abs(x).tolist()
    queue = statistics(triton, "brief")["inference_stats"]["queue"]
    assert queue["ns"] / queue["count"] > 45e6
    assert client.run("across", x) == [[1, 1, 1, 1]]
    assert statistics(triton, "across")["inference_stats"]["queue"]["ns"] < 19e9


def test_a_sequence_configuration_and_files_outside_the_folder(tmp_path):
    text = """
    default_model_filename: "../x" output { name: "y" label_filename: "../secret" }
    sequence_batching { max_sequence_idle_microseconds: 5000000
      control_input { name: "go" control { kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 2] } }
      state { input_name: "h" output_name: "hn" data_type: TYPE_FP32 dims: [ -1 ]
              initial_state { data_type: TYPE_FP32 dims: [ 1 ] data_file: "h" } } }"""
    write_files(tmp_path, {"m/config.pbtxt": text, "m/initial_state/h": "abcd", "secret": "x"})
    config = config_file.read(tmp_path / "m")
    state = "h", "hn", "FP32", (-1,), ("FP32", (1,), b"abcd")
    assert config.sequence_batching == (5, (("go", "START", (0, 2)),), (state,))
    assert (config.filename, config.outputs["y"].labels) == (None, ())
    assert ["outside" in warning for warning in config.warnings] == [True, True]
    (tmp_path / "m/initial_state/h").unlink()
    assert "initial_state" in config_file.read(tmp_path / "m").refusal
