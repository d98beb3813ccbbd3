"""Each model's metrics, and traces."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import tritonclient.grpc as triton
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from tritonclient.utils import InferenceServerException

from tests.service.calls import one_node_graph
from tests.support.server import Server, wait_until

ROWS = {"type": "TENSOR_FLOAT32", "shape": [None, 2]}


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.send_response(200)
        self.end_headers()


@pytest.fixture(scope="module")
def collector():
    with HTTPServer(("127.0.0.1", 0), Collector) as listener:
        listener.spans = []
        threading.Thread(target=listener.serve_forever).start()
        yield listener
        listener.shutdown()


@pytest.fixture(scope="module")
def observed(tmp_path_factory, collector):
    folder = tmp_path_factory.mktemp("models")
    for name in "rows", "leaving":
        (folder / name / "3").mkdir(parents=True)
        (folder / name / "3/model.json").write_text(json.dumps(one_node_graph("ABS", ROWS)))
        (folder / name / "config.pbtxt").write_text("max_batch_size: 8")
    (folder / "broken.json").write_text("{}")
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "OTEL_BSP_SCHEDULE_DELAY": "50",
    }
    flags = "--workers", "1", "--grpc-port", "0", "--models", folder, "--allow-model-changes"
    with Server(*flags, env=env) as server:
        yield server


def infer(server, model, rows, datatype="FP32", **options):
    x = {"name": "x", "datatype": datatype, "shape": [rows, 2], "data": [1] * (2 * rows)}
    return server.http.post(f"/v2/models/{model}/infer", json={"inputs": [x]}, **options)


def test_a_model_has_its_times_batches_failures_and_state(observed):
    def metric(name, **labels):
        return observed.metric(f"opserve_model_{name}", model="rows", version="3", **labels)

    assert [infer(observed, "rows", rows).status_code for rows in (1, 2, 5)] == [200] * 3
    refused = infer(observed, "rows", 1, "INT32").status_code
    assert metric("failures_total") == metric("failures_total", status=str(refused)) == 1
    sizes = [metric("batch_size_bucket", le=le) for le in ("1.0", "2.0", "4.0", "8.0", "+Inf")]
    assert (sizes, metric("batch_size_sum")) == ([1, 2, 2, 3, 3], 8)
    (stated,) = observed.http.get("/v2/models/rows/stats").json()["model_stats"]
    for ours, theirs in ("queue", "queue"), ("compute", "compute_infer"), ("request", "success"):
        assert metric(f"{ours}_seconds_count") == 3
        nanoseconds = stated["inference_stats"][theirs]["ns"]
        assert 1e9 * metric(f"{ours}_seconds_sum") == pytest.approx(nanoseconds, abs=1)
    assert metric("state") == metric("state", state="READY") == 1
    assert observed.metric("opserve_model_state", model="broken", state="UNAVAILABLE") == 1


def test_unknown_names_make_no_series_and_an_unloaded_models_go(observed):
    for name in "zqx", "rows/versions/987654":
        assert infer(observed, name, 1).status_code == 404
    assert infer(observed, "leaving", 1).is_success
    assert 'model="leaving"' in observed.http.get("/metrics").text
    assert observed.http.post("/v2/repository/models/leaving/unload").is_success
    text = observed.http.get("/metrics").text
    assert not [word for word in ("zqx", '"987654"', 'model="leaving"') if word in text]


def test_a_span_continues_the_callers_trace_and_probes_make_none(observed, collector):
    trace, parent = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    assert observed.is_ready()
    observed.http.get("/v2/models/rows", headers={"traceparent": f"00-{trace}-{parent}-01"})
    (span,) = wait_until(lambda: [s for s in collector.spans if s.parent_span_id.hex() == parent])
    assert span.trace_id.hex() == trace
    assert span.name.startswith("GET /v2/models/")
    assert not [s.name for s in collector.spans if "health" in s.name or "metrics" in s.name]


def test_grpc_calls_and_a_streams_messages_continue_the_callers_trace(observed, collector):
    trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
    headers = {"traceparent": f"00-{trace}-{parent}-01"}
    x = triton.InferInput("x", [1, 2], "FP32").set_data_from_numpy(np.float32([[-1, 2]]))
    with triton.InferenceServerClient(observed.grpc) as client:
        assert client.is_server_live(headers=headers)
        with pytest.raises(InferenceServerException):
            client.infer("zqx", [x], headers=headers)
        client.start_stream(lambda result, error: None, headers=headers)
        client.async_stream_infer("rows", [x])
        client.async_stream_infer("rows", [x])

    def spans():
        return [s for s in collector.spans if s.trace_id.hex() == trace]

    wait_until(lambda: len(spans()) >= 3)
    codes = [{x.key: x.value.string_value for x in s.attributes} for s in spans()]
    assert [(x["rpc.method"].split("/")[1], x["rpc.response.status_code"]) for x in codes] == [
        ("ModelInfer", "NOT_FOUND"),
        *[("ModelStreamInfer", "OK")] * 2,
    ]
    assert {s.parent_span_id.hex() for s in spans()} == {parent}
