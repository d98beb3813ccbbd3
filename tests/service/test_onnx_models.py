"""ONNX models in the store, under both APIs and over gRPC."""

import numpy as np
import onnx
import pytest

from service.client import Client
from tests.onnx import networks
from tests.onnx.building import assert_same, floats, session
from tests.onnx.networks import Net
from tests.service.test_triton_clients import Client as Triton
from tests.support.server import Server

ENCODER = networks.encoder().file(varying=True)


def scalars():
    net = Net(n=np.array(2))
    net.Add("n", 1)
    return net.file()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "encoder" / "3").mkdir(parents=True)
    apart = {"save_as_external_data": True, "location": "weights", "size_threshold": 100}
    onnx.save(onnx.load_from_string(ENCODER), folder / "encoder" / "3" / "model.onnx", **apart)
    (folder / "scalars.onnx").write_bytes(scalars())
    flags = "--workers", "1", "--grpc-port", "0", "--allow-model-changes"
    with Server(*flags, "--models", folder) as server:
        server.folder = folder
        yield server


@pytest.mark.parametrize("transport", ["binary", "json", "grpc"])
def test_tritons_client_gets_onnx_runtimes_answers(served, transport):
    client, peer = Triton(served, transport), session(ENCODER)
    name = peer.get_outputs()[0].name
    for x in floats(1, 3, 8), floats(2, 7, 8):
        answer = client.triton.infer("encoder", [client.input("tokens", x)])
        assert_same(answer.as_numpy(name), peer.run(None, {"tokens": x})[0])
    answer = client.triton.infer("scalars", [client.input("n", np.array(4), "INT64")])
    assert_same(answer.as_numpy("Add_0"), np.array(5))
    client.triton.close()


def test_the_metadata_is_the_files(served):
    metadata = served.http.get("/v2/models/encoder").json()
    assert (metadata["platform"], metadata["versions"]) == ("onnxruntime_onnx", ["3"])
    assert metadata["inputs"] == [{"name": "tokens", "datatype": "FP32", "shape": [-1, -1, -1]}]
    described = served.http.get("/v1/models/scalars").json()
    assert (described["format"], described["arithmetic"]) == ("onnx", "onnxruntime")


def test_an_upload_is_stored_and_runs(served):
    net = networks.listener()
    assert served.http.put("/v1/models/listener", content=net.file()).is_success
    assert (served.folder / "listener.onnx").exists()
    with Client(served.url) as client:
        (found,) = client.run_model("listener", net.inputs).values()
    assert_same(found, session(net.file()).run(None, net.inputs)[0])


def test_an_upload_reads_no_external_data(served):
    (served.folder / "weights").write_bytes((served.folder / "encoder/3/weights").read_bytes())
    content = (served.folder / "encoder/3/model.onnx").read_bytes()
    answer = served.http.put("/v1/models/uploaded", content=content)
    assert answer.status_code == 422
    assert "only the model's own bytes" in answer.json()["detail"]
