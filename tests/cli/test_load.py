import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from core_ops import tensor
from tests.client.graphs import one_node
from tests.service.calls import one_node_graph
from tests.support.litert import one_operator
from tests.support.server import Server

BRIEF = "--duration", "0.3", "--warm-up", "0", "--timeout", "120", "--json", "report.json"


def report():
    return json.loads(Path("report.json").read_text())


def test_a_mix_over_two_processes_is_reported_and_drawn(opserve, server):
    Path("g.json").write_text(json.dumps(one_node()))
    mix = "ABS,type=float16,size=4K,weight=3", "ROI_POOLING", "g.json"
    options = "--concurrency", "1,3", "--processes", "2", "--max-error-rate", "0"
    outcome = opserve("load", *mix, *options, *BRIEF, "--url", server.url, "--plot", "p.png")
    assert outcome.status == 0, outcome.err
    assert "ABS on TENSOR_FLOAT16 [2048, 2]" in outcome.out
    assert [stage["stage"] for stage in report()["stages"]] == ["concurrency 1", "concurrency 3"]
    assert Image.open("p.png").format == "PNG"


def test_a_rate_sends_what_was_scheduled_and_a_threshold_fails_it(opserve, server):
    before = server.metric("opserve_requests_total", target="FLOOR")
    options = "--rate", "95", "--processes", "2", "--max-p99", "0", "--url", server.url
    outcome = opserve("load", "FLOOR", "--input", "[1.5]", *options, *BRIEF)
    assert outcome.status == 1 and "p99 is" in outcome.err
    assert report()["stages"][0]["requests"] == 29
    assert server.metric("opserve_requests_total", target="FLOOR") - before == 1 + 29


def tflite(op):
    x = tensor(np.zeros((1, 8192), np.float32))
    return one_operator(op, [x], [x])


def test_served_models_behind_a_key(opserve, monkeypatch, tmp_path):
    Path("mine.json").write_text(json.dumps(one_node()))
    Path("lite.tflite").write_bytes(tflite("NEG"))
    Path("abs.json").write_text(json.dumps(one_node()))
    np.save("x.npy", np.arange(8192.0))
    monkeypatch.setenv("OPSERVE_API_KEY", "key")
    with Server("--workers", "1", "--models", tmp_path) as server:
        assert "[1. 2.]" in opserve("run", "mine", "[-1,2]", "--url", server.url).out
        for where in (), ("--url", server.url):
            assert opserve("run", "lite.tflite", "x.npy", "-o", "y.npy", *where).status == 0
            assert np.array_equal(np.load("y.npy"), [-np.arange(8192)])
        options = *BRIEF, "--max-error-rate", "0", "--url", server.url
        outcome = opserve("load", "mine", "lite.tflite", *options)
        assert outcome.status == 0, outcome.err
        operation, model = opserve("load", "abs", "model:abs", *options).out.splitlines()[:2]
        assert operation.startswith("ABS on") and "give model:abs" in operation
        assert model.startswith("model abs on")
        server.http.headers["x-api-key"] = "key"
        assert server.metric("opserve_requests_total", target="abs", status="200") > 4
        Path("lite.tflite").write_bytes(tflite("ABS"))  # no longer what is served
        outcome = opserve("load", "lite.tflite", *options)
    assert outcome.status == 1 and "answers were wrong" in outcome.err


def test_every_protocol_sends_batches_with_the_key_and_checks_answers(opserve, monkeypatch):
    Path("models").mkdir()
    for name, shape in ("rows", [None, 2]), ("fixed", [1, 2]):
        graph = one_node_graph("ABS", {"type": "TENSOR_FLOAT32", "shape": shape})
        Path(f"models/{name}.json").write_text(json.dumps(graph))
    monkeypatch.setenv("OPSERVE_API_KEY", "key")
    flags = "--workers", "1", "--grpc-port", "0", "--models", Path("models").absolute()
    with Server(*flags) as server:
        server.http.headers["x-api-key"] = "key"
        for protocol, url, route in (
            ("v1", server.url, "/v1/models/{name}/execute"),
            ("v2", server.url, "/v2/models/{name}/infer"),
            ("grpc", server.grpc, "/inference.GRPCInferenceService/ModelInfer"),
        ):
            options = "--protocol", protocol, "--url", url, "--batch-size", "3", *BRIEF
            outcome = opserve("load", "rows", *options)
            assert outcome.status == 0 and "[3, 2]" in outcome.out, outcome
            (stage,) = report()["stages"]
            answered = server.metric("opserve_requests_total", route=route, status="200")
            assert not stage["errors"] and 0 < stage["requests"] < answered
            assert "takes no batch of 3" in opserve("load", "fixed", *options).err
            assert "no model" in opserve("load", "absent", *options).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("ABSS", "did you mean 'ABS'"),
        ("EXP --type int32", "does not take TENSOR_INT32"),
        ("ABS --size lots", "number of elements"),
        ("ABS --size 9999999M", "bytes"),
        ("ABS,weight=0", "above 0"),
        ("ABS --rate nan", "--rate"),
        ("ABS --rate 1 --concurrency 1", "not both"),
        ("ABS --plot p.txt", ".png"),
        ("ABS --batch-size 2", "is for models"),
        ("m.tflite --protocol v2", "not a file"),
        ("m --protocol v2 --arithmetic nnapi", "--protocol v1"),
    ],
)
def test_bad_arguments_get_one_line(opserve, server, arguments, cause):
    status, _, err = opserve("load", *arguments.split(), "--url", server.url)
    assert status == 2 and cause in err and err.count("\n") == 1
