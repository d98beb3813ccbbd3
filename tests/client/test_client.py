import json
import socket
import subprocess
import sys

import httpx
import numpy as np
import pytest

import core_ops
from core_ops import ops
from core_ops.catalogue import describe
from core_ops.model import Operand
from core_ops.schema.binding import as_operands
from core_ops.schema.forms import by_position
from service.client import Client, Forbidden, Unauthorized, UnexpectedAnswer, Unreachable, arguments
from tests.client.graphs import one_node
from tests.support.server import ROOT, Server

X = np.array([-1.5, 4, np.inf], np.float32)
QUANTIZED = {"type": "TENSOR_QUANT8_ASYMM", "scale": 0.5}


def test_arrays_in_any_order_come_back_as_arrays(client):
    x = np.arange(-6, 6, dtype=">f4").reshape(3, 4).T
    (y,) = client.run("ABS", [x])
    assert np.array_equal(y, np.abs(x))
    assert np.asarray(y).dtype == np.float32


def test_operands_made_by_hand_are_checked_and_sent_as_they_read(client):
    source, weights = one_node(), core_ops.tensor(X).holding(X.astype(">f4"))
    source["operands"]["x"], source["inputs"] = weights, []
    assert np.array_equal(client.run_graph(source, [])["y"], np.abs(X))
    weights.scale = -1
    with pytest.raises(core_ops.Invalid, match="operand 'x': `scale` is -1"):
        client.put_model("by-hand", source)


def test_packed_weights_travel_as_json_and_as_binary(client):
    for count in 3, 40_001:
        steps, scales = np.arange(count) % 16 - 8, 2.0 ** (np.arange(-(-count // 32)) % 5)
        type = "TENSOR_QUANT4_ASYMM_SIGNED_PER_BLOCK"
        x = core_ops.tensor(steps, type, block_scales=scales, block_size=32, block_dim=0)
        (y,) = client.run("DEQUANTIZE", [x], arithmetic="litert-reference")
        assert np.array_equal(y, steps * scales.repeat(32)[:count])


@pytest.mark.parametrize(("size", "is_binary"), [(101, False), (20_001, True)])
def test_large_tensors_travel_as_binary_both_ways(server, size, is_binary):
    responses, x = [], np.random.default_rng(0).standard_normal(size, np.float32)
    mask = x > 0  # of an odd length, so that the tensors after it are unaligned
    with Client(server.url, event_hooks={"response": [responses.append]}) as client:
        y = client.run_graph(one_node(), [x])["y"]
        (z,) = client.run("SELECT", [mask, x, -x])
    for result in map(np.asarray, (y, z)):
        assert np.array_equal(result, np.abs(x)) and result.flags.writeable
    for message in *responses, *(response.request for response in responses):
        assert ("Inference-Header-Content-Length" in message.headers) == is_binary


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_numbers_take_the_type_that_the_tensor_calls_for(client, dtype):
    x, boxes = np.arange(16, dtype=dtype).reshape(1, 4, 4, 1), np.array([[0, 0, 3, 3]], dtype)
    inputs = [x, boxes, [0], 2, 2, 1, 1.0, False]
    names = [parameter["name"] for parameter in client.operation("ROI_POOLING")["inputs"]]
    for given in inputs, dict(zip(names, inputs, strict=True)):
        (y,) = client.run("ROI_POOLING", given)
        assert np.asarray(y).ravel().tolist() == [5, 7, 13, 15]


@pytest.mark.parametrize("op", [n for n, op in ops.catalogue().items() if not op.example.graph])
def test_the_catalogue_types_numbers_as_the_declaration_does(op):
    operation = ops.find(op)
    _, given = by_position(operation.parsed_forms, operation.example.inputs)
    signature = arguments.signature(json.loads(json.dumps(describe(operation))))
    ours, theirs = arguments.for_operation(given, signature), as_operands(operation, given)
    assert [x and x.type for x in ours] == [x and x.type for x in theirs]


def test_a_named_list_is_several_tensors_or_one_as_the_parameter_says(client):
    name = client.operation("CONCATENATION")["inputs"][0]["name"]
    (y,) = client.run("CONCATENATION", {name: [X, X[:1]], "axis": 0})
    assert np.array_equal(y, [*X, X[0]])
    (y,) = client.run("RESHAPE", {"input": X, "shape": [3, 1]})
    assert y.shape == (3, 1)


def test_declared_outputs_and_validation(client):
    (y,) = client.run("CAST", [X], [{"type": "TENSOR_UINT8"}])
    assert np.asarray(y).tolist() == [0, 4, 255]
    outputs, level = client.validate("FLOOR", [{"type": "TENSOR_FLOAT32", "shape": [None, 4]}])
    assert (str(outputs[0]), level) == ("TENSOR_FLOAT32 [?, 4]", 1)
    assert client.validate(one_node()).feature_level == 3


def test_a_graph_runs_from_a_dict_or_a_file(client, tmp_path):
    (tmp_path / "g.json").write_text(json.dumps(one_node()))
    assert np.array_equal(client.run_graph(one_node(), [X])["y"], np.abs(X))
    assert np.array_equal(client.run_graph(tmp_path / "g.json", {"x": X})["y"], np.abs(X))
    with pytest.raises(core_ops.Invalid, match="no input 'z'"):
        client.run_graph(one_node(), {"z": X})


def test_refusals_are_raised_with_their_class_and_place(client):
    assert "ABS" in [operation["name"] for operation in client.operations()]
    with pytest.raises(core_ops.NotFound, match="did you mean 'RSQRT'"):
        client.run("RSQRTT", [X])
    with pytest.raises(core_ops.Invalid, match="TENSOR_INT32") as raised:
        client.run("EXP", [np.zeros(1, np.int32)])
    assert (raised.value.operand, raised.value.rule) == ("input", "G3")
    with pytest.raises(Forbidden):
        client.put_model("m", one_node())
    with pytest.raises(core_ops.NotFound):
        client.model("..")


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, core_ops.Malformed),
        (413, core_ops.TooLarge),
        (429, core_ops.Overloaded),
        (503, core_ops.Unavailable),
        (504, core_ops.DeadlineExceeded),
        (502, UnexpectedAnswer),
        (200, UnexpectedAnswer),
    ],
)
def test_a_proxys_page_is_an_error_too(connect, status, error):
    transport = httpx.MockTransport(lambda _: httpx.Response(status, text="<html>"))
    with connect(transport=transport) as client, pytest.raises(error):
        client.run("ABS", [X])


def test_health_and_a_closed_port(client, connect):
    assert client.is_live() and client.is_ready()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with connect(f"127.0.0.1:{closed.getsockname()[1]}") as nobody:
            assert not nobody.is_ready()
            with pytest.raises(Unreachable, match="cannot reach"):
                nobody.operations()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    flags = "--workers", "1", "--allow-model-changes", "--models", tmp_path_factory.mktemp("models")
    with Server(*flags, env={"OPSERVE_API_KEY": "key"}) as server:
        yield server


def test_the_key_comes_from_the_argument_or_the_variable(connect, store, monkeypatch):
    monkeypatch.setenv("OPSERVE_API_KEY", "key")
    with connect(store.url) as client:
        assert client.operations()
    with connect(store.url, api_key="other") as client, pytest.raises(Unauthorized):
        client.operations()


def test_a_models_life_and_its_replacement_by_someone_else(connect, store):
    stored = np.array([2, 8], np.uint8)
    with connect(store.url, api_key="key") as client, connect(store.url, api_key="key") as other:
        client.put_model("m", one_node())
        assert [model["name"] for model in client.models()] == ["m"]
        assert np.array_equal(client.run_model("m", [X])["y"], np.abs(X))
        other.put_model("m", json.dumps(one_node("RSQRT", **QUANTIZED)).encode())
        y = client.run_model("m", {"x": stored})["y"]
        assert isinstance(y, Operand) and y.scale == 0.5
        assert np.asarray(y).tolist() == [2, 1]
        client.delete_model("m")
        with pytest.raises(core_ops.NotFound):
            client.run_model("m", [X])


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import service.client", "numba fastapi"),
        ("import service.cli; service.cli.build()", "numpy httpx pydantic"),
    ],
)
def test_imports_stay_light(code, absent):
    check = f"{code}; import sys; sys.exit(any(m in sys.modules for m in {absent.split()}))"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0
