"""Each folder here holds the surface of one release, and files that it wrote."""

import json
from pathlib import Path

import numpy as np
import pytest

import core_ops
from service.web import report_html
from tests.released.surface import FLOATS, SMALL_PICTURE, facts
from tests.support.server import Server

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.txt"))
pytestmark = pytest.mark.parametrize("files", RELEASES, ids=lambda path: path.name)


def test_the_surface_only_grows(files):
    assert sorted(set((files / "surface.txt").read_text().splitlines()) - facts(files)) == []


def test_a_graph_gives_what_the_trace_holds(files):
    model = core_ops.compile(files / "graph.json", arithmetic="litert-reference")
    traced = np.load(files / "trace.npz")
    np.testing.assert_array_equal(model.run([traced["image"]])["features"], traced["features"])


@pytest.mark.parametrize("trace", ["trace", "trace.npz"])
def test_a_trace_opens_whole(files, trace):
    report = core_ops.compare(files / "models/small.tflite", files / trace)
    assert [layer["verdict"] for layer in report["layers"]] == ["exact", "exact"]


def test_a_report_is_shown(files):
    report = json.loads((files / "report.json").read_text())
    assert report["summary"] in report_html(report, "small.tflite", "trace")


def test_a_model_folder_serves(files):
    image = {"name": "image", "datatype": "INT8", "shape": [1, 2, 2, 2]}
    with Server("--workers", "1", "--models", files / "models") as server:
        assert server.http.get("/v2/models/absolute").json()["versions"] == ["1", "2"]
        answer = server.http.post("/v1/models/absolute/execute", json={"inputs": [FLOATS]})
        assert answer.json()["outputs"]["y"]["data"] == "AACAPwAAAEA="
        body = {"inputs": [image | {"data": SMALL_PICTURE.ravel().tolist()}]}
        (scores,) = server.http.post("/v2/models/small/infer", json=body).json()["outputs"]
    assert scores["data"] == np.load(files / "trace.npz")["scores"].ravel().tolist()
