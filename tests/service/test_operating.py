"""The API key, metrics and logs."""

import json

import psutil
import pytest

from tests.service.calls import ABS, abs_body, assert_abs, assert_problem, noise
from tests.support.server import Server, wait_until

KEY = "correct-horse"
X = noise(20_000)


@pytest.fixture(scope="module")
def guarded():
    env = {"OPSERVE_API_KEY": KEY, "OPSERVE_ACCESS_LOG": "true", "OPSERVE_WORKERS": "1"}
    with Server(env=env) as server:
        yield server


def test_settings_come_from_the_environment_and_loopback_is_the_default(guarded):
    assert len(guarded.workers()) == 1
    connections = psutil.Process(guarded.process.pid).net_connections()
    assert [c.laddr.ip for c in connections if c.status == "LISTEN"] == ["127.0.0.1"]


def test_the_key_guards_everything_but_health(guarded):
    for path in "/v1/ops", "/metrics", "/docs", "/openapi.json", "/v1/models", "/v2", "/none":
        assert_problem(guarded.http.get(path), 401, "X-API-Key")
    for wrong in {}, {"x-api-key": KEY[:-1]}, {"authorization": KEY}, {"x-api-key": b"\xff"}:
        response = guarded.http.post(ABS, content=abs_body(X), headers=wrong)
        assert_problem(response, 401)
        assert response.headers["www-authenticate"] == "Bearer"
    for right in {"x-api-key": KEY}, {"authorization": f"Bearer {KEY}"}:
        assert_abs(guarded.http.post(ABS, content=abs_body(X), headers=right), X)
    assert guarded.is_ready()
    assert guarded.http.get("/v2/health/live").json() == {"live": True}
    wait_until(lambda: guarded.events("request")[-1]["path"] == "/v2/health/live")
    assert KEY[:-1] not in guarded.log()


def test_a_request_id_ties_the_response_to_the_log_and_text_stays_text(guarded):
    def logged(response):
        wanted = response.headers["x-request-id"]
        (record,) = wait_until(
            lambda: [r for r in guarded.events("request") if r["request_id"] == wanted]
        )
        return record

    headers = {"x-api-key": KEY, "x-request-id": "order-7"}
    record = logged(guarded.http.post(ABS, content=abs_body(X), headers=headers))
    assert (record["request_id"], record["path"], record["status"]) == ("order-7", ABS, 200)

    headers["x-request-id"] = '"} <b>'
    response = guarded.http.get("/v1/ops/a%0D%0Ab:%1B[2J%22", headers=headers)
    assert "<" not in response.headers["x-request-id"]
    assert response.json()["request_id"] == response.headers["x-request-id"]
    assert logged(response)["path"] == '/v1/ops/a\r\nb:\x1b[2J"'
    assert "\x1b" not in guarded.log()
    assert all("event" in json.loads(line) for line in guarded.log().splitlines())


def test_metrics_count_requests_stages_and_bytes(server):
    def counts():
        return [
            server.metric("opserve_requests_total", target="ABS", status="200"),
            server.metric("opserve_request_seconds_count", route="/v1/ops/{op}", stage="run"),
            server.metric("opserve_request_seconds_bucket", stage="queue", le="+Inf"),
            server.metric("opserve_received_bytes_total"),
        ]

    before, body = counts(), abs_body(X)
    assert_abs(server.http.post("/v1/ops/abs", content=body), X)
    assert [b - a for a, b in zip(before, counts(), strict=True)] == [1, 1, 1, len(body)]
    wait_until(lambda: server.metric("opserve_workers_ready") == 2)


def test_labels_never_hold_a_users_text(server):
    for path in "/zqx", "/v1/ops/zqx", "/v1/models/zqx", "/v1/models/zqx/execute":
        for method in "GET", "POST":
            assert server.http.request(method, path).status_code in (404, 405)
    assert "zqx" not in server.http.get("/metrics").text
