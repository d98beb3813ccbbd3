"""The model store."""

import gzip
import json

import numpy as np
import pytest

from tests.service.calls import assert_problem, begin, elements, finish, one_node_graph, tensor
from tests.support.server import Server, wait_until

X = np.float32([-1.5, 2.25])
INPUTS = {"inputs": [tensor(X)]}
QUANTIZED = {"type": "TENSOR_QUANT8_ASYMM", "shape": [2], "scale": 0.5, "zero_point": 3}


def write(path, graph):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(graph))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store") / "models"
    write(folder / "plain.json", one_node_graph("ABS"))
    write(folder / "broken.json", one_node_graph("ABZ"))
    write(folder / "layered/2/model.json", one_node_graph("ABS"))
    write(folder / "layered/10/model.json", one_node_graph("FLOOR"))
    write(folder / "layered/11/model.json", {})
    write(folder.parent / "outside/1/model.json", one_node_graph("ABS"))
    (folder / "linked").symlink_to(folder.parent / "outside")
    (folder / "README.md").write_text("not a model")
    graph = one_node_graph("DEQUANTIZE")
    graph["operands"]["x"] = QUANTIZED
    write(folder / "quantized.json", graph)
    return folder


@pytest.fixture(scope="module")
def store(folder):
    with Server("--workers", "2", "--models", folder, "--allow-model-changes") as server:
        yield server


def run(server, name, body=INPUTS):
    response = server.http.post(f"/v1/models/{name}/execute", json=body)
    assert response.status_code == 200, response.text
    return elements(response.json()["outputs"]["y"]).tolist()


def run_on_each_worker(server, name):
    """With both workers stopped, each is handed one of two requests."""
    wait_until(lambda: server.metric("opserve_workers_ready") == 2)
    workers = server.workers()
    for worker in workers:
        worker.suspend()
    path, body = f"/v1/models/{name}/execute", json.dumps(INPUTS).encode()
    connections = [begin(server, path, body) for _ in workers]
    wait_until(lambda: server.metric("opserve_requests_in_flight") == 2)
    for worker in workers:
        worker.resume()
    return [elements(finish(c)[1]["outputs"]["y"]).tolist() for c in connections]


def test_a_broken_file_is_reported_by_name_and_stops_no_other(store):
    models = {model["name"]: model for model in store.http.get("/v1/models").json()["models"]}
    assert {name: model["state"] for name, model in models.items()} == {
        "broken": "UNAVAILABLE",
        **dict.fromkeys(["layered", "linked", "plain", "quantized"], "READY"),
    }
    assert "broken.json" in models["broken"]["reason"]
    assert "broken" in {record["model"] for record in store.events("model refused")}
    assert_problem(store.http.post("/v1/models/broken/execute", json=INPUTS), 404, "ABZ")
    assert_problem(store.http.get("/v1/models/plian"), 404, "mean 'plain'")


def test_a_model_is_described_and_takes_inputs_in_order_or_by_name(store):
    description = store.http.get("/v1/models/quantized").json()
    assert description["inputs"] == [{"name": "x", **QUANTIZED}]
    assert description["outputs"] == [{"name": "y", "type": "TENSOR_FLOAT32", "shape": [2]}]
    assert [operation["op"] for operation in description["operations"]] == ["DEQUANTIZE"]
    assert run(store, "plain") == run(store, "plain", {"inputs": {"x": tensor(X)}}) == [1.5, 2.25]
    response = store.http.post("/v1/models/plain/execute", json={"inputs": {"z": tensor(X)}})
    assert_problem(response, 422, "'z'", "'x'")


def test_an_input_without_a_scale_takes_the_models(store):
    def body(type, **fields):
        return {"inputs": [tensor(np.uint8([1, 7]), type, **fields)]}

    quantized = QUANTIZED["type"]
    for same in body("TENSOR_UINT8"), body(quantized), body(quantized, scale=0.5, zero_point=3):
        assert run(store, "quantized", same) == [-1, 2]
    for other in body("TENSOR_INT8"), body(quantized, scale=2), body(quantized, zero_point=9):
        assert_problem(store.http.post("/v1/models/quantized/execute", json=other), 422, "'x'")


def test_the_highest_version_that_loads_is_the_default(store, folder):
    assert run(store, "layered") == run(store, "layered/versions/10") == [-2, 2]
    assert run(store, "layered/versions/2") == [1.5, 2.25]
    assert_problem(store.http.get("/v1/models/layered/versions/3"), 404, "2, 10 or 11")
    assert (
        store.http.put("/v1/models/layered", json=one_node_graph("ABS")).json()["version"] == "12"
    )
    assert run(store, "layered") == [1.5, 2.25]
    assert store.http.delete("/v1/models/layered").status_code == 204
    assert not (folder / "layered").exists()


def test_a_put_is_checked_first_and_requests_in_flight_finish_on_the_old_model(store, folder):
    path, body = "/v1/models/swapped", json.dumps(INPUTS).encode()
    assert store.http.put(path, json=one_node_graph("ABS")).status_code == 201
    assert_problem(store.http.put(path, json=one_node_graph("ABZ")), 422, "ABZ")
    assert json.loads((folder / "swapped.json").read_text()) == one_node_graph("ABS")

    early = begin(store, f"{path}/execute", body[:5], len(body))
    wait_until(lambda: store.metric("opserve_requests_in_flight") == 1)
    compressed = gzip.compress(json.dumps(one_node_graph("FLOOR")).encode())
    response = store.http.put(path, content=compressed, headers={"content-encoding": "gzip"})
    assert response.status_code == 200
    early.sendall(body[5:])
    assert elements(finish(early)[1]["outputs"]["y"]).tolist() == [1.5, 2.25]
    assert run_on_each_worker(store, "swapped") == [[-2, 2]] * 2

    assert store.http.delete(path).status_code == 204
    assert_problem(store.http.post(f"{path}/execute", json=INPUTS), 404)
    assert not [entry for entry in folder.iterdir() if entry.name.startswith((".", "swapped"))]
    assert "swapped" not in store.http.get("/metrics").text


def test_a_replaced_worker_loads_what_the_others_serve(store, folder):
    write(folder / "plain.json", one_node_graph("FLOOR"))
    store.workers()[0].kill()
    wait_until(lambda: store.metric("opserve_worker_restarts_total") == 1)
    assert store.is_ready()
    assert run_on_each_worker(store, "plain") == [[1.5, 2.25]] * 2


def test_changes_stay_inside_the_folder(store, folder):
    before, graph = sorted(folder.parent.rglob("*")), one_node_graph("ABS")
    for name in "..%2Fescaped", "%2E%2E", ".hidden", "a%00b", "a%5Cb", "a" * 300, "linked":
        assert store.http.put(f"/v1/models/{name}", json=graph).status_code in (403, 404, 422)
        assert store.http.delete(f"/v1/models/{name}").status_code in (403, 404)
    assert sorted(folder.parent.rglob("*")) == before


def test_pages_of_other_origins_cannot_change_models(store):
    path, graph = "/v1/models/paged", one_node_graph("ABS")
    for headers in (
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"origin": "http://rebound.example", "host": "rebound.example"},
    ):
        assert_problem(store.http.put(path, json=graph, headers=headers), 403, "origin")
        assert_problem(store.http.delete("/v1/models/plain", headers=headers), 403, "origin")
    own = {"origin": store.url, "sec-fetch-site": "same-origin"}
    assert store.http.put(path, json=graph, headers=own).status_code == 201


def test_a_put_survives_a_restart_and_changes_are_off_by_default(store, folder):
    assert store.http.put("/v1/models/kept", json=one_node_graph("FLOOR")).status_code == 201
    with Server("--workers", "1", "--models", folder) as restarted:
        assert run(restarted, "kept") == [-2, 2]
        for method in "PUT", "DELETE":
            response = restarted.http.request(method, "/v1/models/kept", json=one_node_graph("ABS"))
            assert_problem(response, 403, "--allow-model-changes")
