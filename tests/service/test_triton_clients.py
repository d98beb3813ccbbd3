"""Unmodified tritonclient, over HTTP and over gRPC."""

import base64
import json

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException

from tests.service.calls import TYPES, noise, one_node_graph, tensor

X = np.float32([-1.5, 2.25])
STATUSES = {"INVALID_ARGUMENT": "422", "NOT_FOUND": "404", "RESOURCE_EXHAUSTED": "413"}


class Client:
    """Hides where the two clients differ."""

    def __init__(self, server, transport):
        self.is_grpc, self.is_json = transport == "grpc", transport == "json"
        self.module = tritonclient.grpc if self.is_grpc else tritonclient.http
        address = server.grpc if self.is_grpc else f"127.0.0.1:{server.port}"
        self.triton = self.module.InferenceServerClient(address)

    def input(self, name, array, datatype="FP32"):
        given = self.module.InferInput(name, list(array.shape), datatype)
        as_json = {"binary_data": False} if self.is_json and datatype != "BF16" else {}
        return given.set_data_from_numpy(array, **as_json)

    def output(self, name):
        as_json = {"binary_data": False} if self.is_json and name != "BF16 out" else {}
        return self.module.InferRequestedOutput(name, **as_json)

    def run(self, model, x=X, **options):
        options = {"outputs": [self.output("y")], **options}
        return self.triton.infer(model, [self.input("x", x)], **options).as_numpy("y").tolist()

    def ask(self, method, *arguments):
        return getattr(self.triton, method)(*arguments, **{"as_json": True} if self.is_grpc else {})

    def states(self):
        index = self.ask("get_model_repository_index")
        models = index["models"] if self.is_grpc else index
        return {(model["name"], model["version"]): model["state"] for model in models}

    def assert_refuses(self, call, code, *words):
        with pytest.raises(InferenceServerException) as raised:
            call()
        assert raised.value.status() == (f"StatusCode.{code}" if self.is_grpc else STATUSES[code])
        for word in words:
            assert word in str(raised.value)


@pytest.fixture(params=["binary", "json", "grpc"])
def client(inference, request):
    client = Client(inference, request.param)
    yield client
    client.triton.close()


def samples(dtype, rows):
    """The extremes of the type first, then random bits; NaN is only in its usual form."""
    bits = np.random.default_rng(0).integers(0, 256, 2 * rows * np.dtype(dtype).itemsize, np.uint8)
    x = (bits & 1 if dtype is np.bool_ else bits).view(dtype)
    if np.dtype(dtype).kind in "iu":
        x[:2] = [np.iinfo(dtype).min, np.iinfo(dtype).max][: x.size]
    elif dtype is not np.bool_:
        with np.errstate(invalid="ignore"):
            x[np.isnan(x)] = 1
        x[:4] = np.float32([np.nan, np.inf, -np.inf, -0.0])[: x.size]
    return x.reshape(rows, 2)


@pytest.mark.parametrize("rows", [3, 1001])
def test_every_type_survives_and_has_the_bytes_that_v1_gives(inference, client, rows):
    arrays = {datatype: samples(dtype, rows) for datatype, (_, dtype) in TYPES.items()}
    body = {"inputs": [tensor(x, TYPES[datatype][0]) for datatype, x in arrays.items()]}
    v1 = inference.http.post("/v1/models/types/execute", json=body).json()["outputs"]
    inputs = [client.input(f"{datatype} in", x, datatype) for datatype, x in arrays.items()]
    outputs = [client.output(f"{datatype} out") for datatype in arrays] if client.is_json else None
    result = client.triton.infer("types", inputs[::-1], outputs=outputs)
    for datatype, x in arrays.items():
        y = result.as_numpy(f"{datatype} out")
        assert (y.shape, y.dtype) == (x.shape, x.dtype)
        assert y.tobytes() == base64.b64decode(v1[f"{datatype} out"]["data"]) == x.tobytes()


def test_a_tensor_past_grpcs_own_limit_of_4_mib(client):
    x = noise(100_000 if client.is_json else 1_500_000)
    assert client.run("abs", x) == np.abs(x).tolist()


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(client, algorithm):
    ways = [""] if client.is_grpc else ["request_", "response_"]
    options = {f"{way}compression_algorithm": algorithm for way in ways}
    assert client.run("abs", noise(5000), **options) == np.abs(noise(5000)).tolist()


def test_versions_ids_and_parameters(client):
    assert client.run("layered") == client.run("layered", model_version="2") == [-2, 2]
    assert client.run("layered", model_version="1", priority=1, timeout=10**7) == [1.5, 2.25]
    assert client.run("abs", parameters={"arithmetic": "xnnpack", "own": 1}) == [1.5, 2.25]
    result = client.triton.infer("layered", [client.input("x", X)], request_id="seven")
    response = result.get_response(**{"as_json": True} if client.is_grpc else {})
    heading = [response[field] for field in ("model_name", "model_version", "id")]
    assert heading == ["layered", "2", "seven"]


def test_quantized_scalar_and_empty_tensors(client):
    result = client.triton.infer("quantized", [client.input("x", np.uint8([1, 7]), "UINT8")])
    assert result.as_numpy("y").tolist() == [0.5, 3.5]
    for count in 3, 0:
        inputs = [client.input("x", np.int32([count]), "INT32"), client.input("value", X[:1])]
        assert client.triton.infer("fill", inputs).as_numpy("y").tolist() == [-1.5] * count


def test_health_metadata_and_configuration(client):
    triton = client.triton
    assert triton.is_server_live() and triton.is_server_ready()
    names = [["abs"], ["layered", "1"], ["layered", "3"], ["broken"], ["none"]]
    assert [triton.is_model_ready(*name) for name in names] == [True, True, False, False, False]
    assert "binary_tensor_data" in client.ask("get_server_metadata")["extensions"]
    number = str if client.is_grpc else int  # protobuf's JSON quotes 64-bit integers
    assert client.ask("get_model_metadata", "abs") == {
        "name": "abs",
        "versions": ["1"],
        "platform": "opserve_graph",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [number(-1)]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [number(-1)]}],
    }
    assert client.ask("get_model_metadata", "layered")["versions"] == ["1", "2"]
    config = client.ask("get_model_config", "types", "1")
    config = config["config"] if client.is_grpc else config
    for side in "input", "output":
        assert [x["data_type"] for x in config[side]] == [f"TYPE_{name}" for name in TYPES]
        assert config[side][0]["dims"] == [number(-1), number(2)]


def test_refusals_are_displayed(client):
    def infer(*inputs, model="layered", **options):
        return lambda: client.triton.infer(model, list(inputs), **options)

    x, refuses, invalid = client.input("x", X), client.assert_refuses, "INVALID_ARGUMENT"
    refuses(infer(x, model="layerd"), "NOT_FOUND", "did you mean 'layered'")
    refuses(infer(x, model_version="3"), "NOT_FOUND", "1 or 2")
    refuses(infer(x, model="broken"), "NOT_FOUND", "ABZ")
    refuses(lambda: client.triton.get_model_config("none"), "NOT_FOUND", "'none'")
    refuses(infer(client.input("z", X)), invalid, "no input 'z'", "'x'")
    refuses(infer(), invalid, "'x'", "missing", "FP32 [2]")
    refuses(infer(x, x), invalid, "'x'", "twice")
    refuses(infer(x, outputs=[client.output("z")]), invalid, "no output 'z'", "'y'")
    refuses(infer(client.input("x", noise(3))), invalid, "'x'", "[3]", "FP32 [2]")
    refuses(infer(client.input("x", X[None])), invalid, "'x'", "[1, 2]", "FP32 [2]")
    refuses(infer(client.input("x", np.float64(X), "FP64")), invalid, "'FP64'", "FP32 [2]")
    sizes = ["3 elements", "needs 2"] if client.is_json else ["12 bytes", "needs 8"]
    refuses(infer(client.input("x", noise(3)).set_shape([2])), invalid, "'x'", *sizes)
    refuses(infer(client.input("x", X).set_shape([-1]), model="abs"), invalid, "negative")
    refuses(infer(x, parameters={"arithmetic": "xnpack"}), invalid, "xnnpack")
    top = client.module.InferRequestedOutput("y", class_count=-1)
    refuses(infer(x, outputs=[top]), invalid, "classification")
    shared = client.module.InferInput("x", [2], "FP32").set_shared_memory("region", 8)
    refuses(infer(shared), invalid, "shared_memory")
    huge = client.input("x", np.int32([2**29]), "INT32"), client.input("value", X[:1])
    refuses(infer(*huge, model="fill"), "RESOURCE_EXHAUSTED", "limit")


def test_unloading_keeps_the_files_and_loading_reads_them_again(client, repository):
    path, triton = repository / "late.json", client.triton
    path.write_text(json.dumps(one_node_graph("ABS")))
    triton.load_model("late")
    assert (client.run("late"), client.states()["late", "1"]) == ([1.5, 2.25], "READY")
    triton.unload_model("late")
    assert (triton.is_model_ready("late"), client.states()["late", "1"]) == (False, "UNAVAILABLE")
    client.assert_refuses(lambda: client.run("late"), "NOT_FOUND", "unloaded")
    path.write_text(json.dumps(one_node_graph("FLOOR")))
    triton.load_model("late")
    path.write_text(json.dumps(one_node_graph("ABZ")))
    client.assert_refuses(lambda: triton.load_model("late"), "INVALID_ARGUMENT", "late.json", "ABZ")
    assert client.run("late") == [-2, 2]
    path.unlink()
    client.assert_refuses(lambda: triton.load_model("none"), "NOT_FOUND", "'none'")
    client.assert_refuses(lambda: triton.unload_model("none"), "NOT_FOUND", "'none'")


def test_files_sent_with_a_load_are_served_and_never_written(client, repository):
    def load(files):
        return lambda: client.triton.load_model("sent", config="{}", files=files)

    before = sorted(repository.parent.rglob("*"))
    first, second = (json.dumps(one_node_graph(op)).encode() for op in ("ABS", "FLOOR"))
    load({"file:10/model.json": second, "file:9/model.json": first})()
    assert (client.run("sent"), client.run("sent", model_version="9")) == ([-2, 2], [1.5, 2.25])
    for path in "../model.json", "1/../../model.json", "/1/model.json", "1/model.pt":
        client.assert_refuses(load({f"file:{path}": first}), "INVALID_ARGUMENT", "file:1/model")
    assert sorted(repository.parent.rglob("*")) == before
