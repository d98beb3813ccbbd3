"""The dashboard's queries and the alert rules, in a real Prometheus that scrapes with a key."""

import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.serving.calls import ABSOLUTE
from benchmarks.serving.processes import running, wait_for
from benchmarks.serving.servers import LOOPBACK, free_port
from deploy.verify.commands import ROOT, require, tool
from tests.support.server import Server

FOLDER = ROOT / "deploy/monitoring"
KEY = "monitoring"
CALL = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [-1]}]}


class Prometheus:
    def __init__(self, process, address):
        self._process, self._address = process, address

    def query(self, expression):
        url = f"http://{self._address}/api/v1/query"
        with suppress(httpx.TransportError):
            answer = httpx.get(url, params={"query": expression})
            if answer.status_code != 503:  # it is starting
                require(answer.is_success, f"{expression} is refused: {answer.text}")
                return answer.json()["data"]["result"]
        return []

    def alerts(self):
        """Those whose condition holds, however briefly."""
        return {x["metric"]["alertname"].removeprefix("Opserve") for x in self.query("ALERTS")}

    def wait_for(self, condition):
        wait_for(condition, self._process, seconds=60)


def _configuration(server):
    job = {"job_name": "opserve", "authorization": {"credentials": KEY}}
    job["static_configs"] = [{"targets": [f"{LOOPBACK}:{server.port}"]}]
    return {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(FOLDER / "alerts.yml")],
        "scrape_configs": [job],
    }


def _queries():
    for panel in json.loads((FOLDER / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$__rate_interval", "1m")
            yield expression.replace("$model", ".+").replace("$job", "opserve")


def _infer(server):
    return server.http.post("/v2/models/absolute/infer", json=CALL).status_code


def _lose_a_worker(server, prometheus):
    """One request is in a frozen worker, one waits behind it, and the rest are turned away."""
    (worker,) = server.workers()
    worker.suspend()
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(_infer, server) for _ in range(2)]
        try:
            prometheus.wait_for(lambda: server.metric("opserve_requests_in_flight") == 2)
            prometheus.wait_for(lambda: _infer(server) and "Overloaded" in prometheus.alerts())
            time.sleep(1)
        finally:
            worker.kill()
    require(503 in [call.result() for call in calls], "the lost worker failed no request")


def _exercise(server, prometheus, models):
    prometheus.wait_for(lambda: prometheus.query("count_over_time(opserve_workers[1m]) > 1"))
    require([_infer(server) for _ in range(5)] == [200] * 5, "the model does not answer")
    prometheus.wait_for(lambda: prometheus.query("opserve_model_request_seconds_count == 5"))
    time.sleep(2)
    require(not prometheus.alerts(), f"a healthy server raises {prometheus.alerts()}")
    _lose_a_worker(server, prometheus)
    for name in "absolute", "broken":
        (models / f"{name}.json").write_text("{}")
    rules = set(re.findall(r"alert: Opserve(\w+)", (FOLDER / "alerts.yml").read_text()))
    with suppress(SystemExit):
        prometheus.wait_for(lambda: prometheus.alerts() == rules - {"Down"})
    require(not (silent := rules - {"Down"} - prometheus.alerts()), f"{silent} stayed silent")
    queries = list(_queries())
    for query in queries:
        values = [x["value"][1] for x in prometheus.query(query)]
        require(set(values) - {"NaN"}, f"{query} gives no value")
    server.process.terminate()
    prometheus.wait_for(lambda: "Down" in prometheus.alerts())
    return f"{len(queries)} queries give values; {len(rules)} alerts are quiet, then raised"


def monitoring():
    with TemporaryDirectory() as name:
        folder, address = Path(name), f"{LOOPBACK}:{free_port()}"
        models = folder / "models"
        models.mkdir()
        shutil.copy(ABSOLUTE.file, models)
        flags = "--workers", "1", "--max-requests", "2", "--models", models, "--watch", "0.2"
        with Server(*flags, env={"OPSERVE_API_KEY": KEY}) as server:
            server.http.headers["x-api-key"] = KEY
            (folder / "prometheus.yml").write_text(json.dumps(_configuration(server)))
            command = tool("prometheus"), f"--web.listen-address={address}"
            with running(command, folder / "log", cwd=folder) as process:
                return _exercise(server, Prometheus(process, address), models)
