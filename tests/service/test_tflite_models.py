"""The model store with .tflite files. LiteRT gives the expected answers."""

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import np_to_triton_dtype

from tests.oracle.tensors import F32, I32, QS8, Tensor
from tests.service.calls import TYPES, assert_problem, elements, noise, one_node_graph, tensor
from tests.support.litert import BACK_ENDS, ModelBuilder, interpreter, invoke, run_litert
from tests.support.server import Server
from tests.support.shared import MODELS

INPUT, OUTPUT = "serving_default_pixels:0", "StatefulPartitionedCall/scores:0"
X = np.random.default_rng(0).integers(-128, 128, (5, 32), np.int8)


def classifier(seed):
    """An int8 layer with a batch of any size, named as converters name things."""
    weights = np.random.default_rng(seed).integers(-2, 3, (40, 32), np.int8)
    builder = ModelBuilder()
    x = builder.input(Tensor(QS8, X[:1], scale=0.5, zero_point=-3), INPUT)
    y = builder.output(Tensor(QS8, np.zeros((1, 40), np.int8), scale=1.0, zero_point=2), OUTPUT)
    builder.graph.tensors[x].shapeSignature = [-1, 32]
    w = builder.constant(Tensor(QS8, weights, scale=0.25))
    b = builder.constant(Tensor(I32, np.arange(40, dtype=np.int32), scale=0.125))
    builder.operator("FULLY_CONNECTED", [x, w, b], [y], "FullyConnectedOptions", version=4)
    return builder.build()


def unsupported():
    builder, like = ModelBuilder(), Tensor(F32, noise(2))
    x, between = builder.input(like), builder.tensor(like)
    builder.operator("IMAG", [x], [between])
    builder.operator("RFFT2D", [between, x], [builder.output(like)])
    return builder.build()


def expected(model, arithmetic="litert-reference"):
    return np.concatenate([run_litert(model, [row[None]], arithmetic)[0] for row in X]).tolist()


def run(server, name, **fields):
    body = {"inputs": [tensor(X, "TENSOR_INT8")], **fields}
    response = server.http.post(f"/v1/models/{name}/execute", json=body)
    assert response.status_code == 200, response.text
    assert "compile" not in response.headers["server-timing"] or fields
    return elements(response.json()["outputs"][OUTPUT], np.int8).tolist()


def through_triton(server, name, arrays):
    """The outputs by name, over HTTP and over gRPC."""
    clients = {tritonclient.http: f"127.0.0.1:{server.port}", tritonclient.grpc: server.grpc}
    for module, address in clients.items():
        inputs = [
            module.InferInput(key, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
            for key, x in arrays.items()
        ]
        with module.InferenceServerClient(address) as client:
            yield client.infer(name, inputs).as_numpy


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tflite")
    files = {
        "single.tflite": classifier(1),
        "triton/1/model.tflite": classifier(1),
        "triton/2/model.tflite": classifier(2),
        "triton/config.pbtxt": b'backend: "tflite"',
        "cut.tflite": classifier(1)[:-300],
        "pointer.tflite": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
        "unsupported.tflite": unsupported(),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(scope="module")
def store(folder):
    flags = "--workers", "1", "--grpc-port", "0", "--allow-model-changes"
    with Server(*flags, "--models", folder) as server:
        yield server


def test_ready_means_compiled_and_the_answers_are_litert_references(store):
    assert run(store, "single") == run(store, "triton/versions/1") == expected(classifier(1))
    assert run(store, "triton") == expected(classifier(2))
    for output in through_triton(store, "single", {INPUT: X}):
        assert output(OUTPUT).tolist() == expected(classifier(1))


def test_a_request_chooses_its_arithmetic(store):
    answers = {name: run(store, "single", arithmetic=name) for name in BACK_ENDS}
    assert answers == {name: expected(classifier(1), name) for name in BACK_ENDS}
    assert answers["xnnpack"] != answers["litert-reference"]


def test_a_model_keeps_its_files_names_types_and_shapes(store):
    description = store.http.get("/v1/models/single").json()
    assert (description["inputs"], description["outputs"]) == (
        [{"name": INPUT, "type": QS8, "shape": [None, 32], "scale": 0.5, "zero_point": -3}],
        [{"name": OUTPUT, "type": QS8, "shape": [None, 40], "scale": 1.0, "zero_point": 2}],
    )
    assert description["arithmetic"] == "litert-reference"
    assert [operation["op"] for operation in description["operations"]] == ["FULLY_CONNECTED"]


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("cut", 400, ["cut short"]),
        ("pointer", 400, ["LFS"]),
        ("unsupported", 422, ["IMAG", "RFFT2D"]),
    ],
)
def test_a_bad_file_says_why_in_the_folder_and_in_a_put(store, folder, name, status, words):
    model = store.http.get(f"/v1/models/{name}").json()
    assert model["state"] == "UNAVAILABLE"
    assert all(word in model["reason"] for word in [f"{name}.tflite", *words])
    content = (folder / f"{name}.tflite").read_bytes()
    assert_problem(store.http.put("/v1/models/single", content=content), status, *words)
    assert (folder / "single.tflite").read_bytes() == classifier(1)


def test_a_put_may_change_a_models_format(store, folder):
    assert store.http.put("/v1/models/mixed", json=one_node_graph("ABS")).status_code == 201
    assert store.http.put("/v1/models/mixed", content=classifier(3)).status_code == 200
    assert [path.read_bytes() for path in folder.glob("mixed*")] == [classifier(3)]
    assert run(store, "mixed") == expected(classifier(3))


@pytest.mark.shared
def test_real_models_give_the_same_bytes_over_every_transport():
    paths = sorted(MODELS.glob("*.tflite"))
    assert paths
    flags = "--workers", "1", "--grpc-port", "0", "--models", MODELS
    with Server(*flags) as server:
        for path in paths:
            litert, rng = interpreter(path.read_bytes()), np.random.default_rng(0)
            arrays = {
                x["name"]: (
                    rng.random(x["shape"]) * (1 if x["dtype"] == np.float32 else 127)
                ).astype(x["dtype"])
                for x in litert.get_input_details()
            }
            inputs = [tensor(x, TYPES[np_to_triton_dtype(x.dtype)][0]) for x in arrays.values()]
            response = server.http.post(f"/v1/models/{path.stem}/execute", json={"inputs": inputs})
            assert "compile" not in response.headers["server-timing"], path.stem
            names = [y["name"] for y in litert.get_output_details()]
            assert list(response.json()["outputs"]) == names
            others = list(through_triton(server, path.stem, arrays))
            for name, want in zip(names, invoke(litert, arrays.values()), strict=True):
                got = elements(response.json()["outputs"][name], want.dtype)
                assert got.shape == want.shape
                assert [output(name).tobytes() for output in others] == [got.tobytes()] * 2
                if path.stem != "traffic_model":  # its tiny scales make LiteRT overflow
                    tolerance = 1e-4 * np.abs(want).max() if want.dtype == np.float32 else 0
                    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance)
