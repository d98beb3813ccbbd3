"""The shipped nginx and Prometheus configurations, unchanged, before two real replicas.

dnsmasq plays Docker's DNS: it listens on 127.0.0.11 and gives both replicas for `opserve`.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import yaml
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.serving.processes import running, wait_for
from deploy.verify.commands import ROOT, require, run, tool
from service.client import Client

ADDRESSES = "127.0.0.2", "127.0.0.3"
DNS = "127.0.0.11"
OPSERVE = sys.executable, "-m", "service"


@contextmanager
def two_replicas(key="", more_models=None):
    """Gives a function that starts a further process, a scratch folder, and the two servers.

    `more_models` are files to serve, by the names that they take.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(name, *command):
            env = os.environ | ({"OPSERVE_API_KEY": key} if key else {})
            return stack.enter_context(running(command, folder / f"{name}.log", cwd=ROOT, env=env))

        (folder / "resolv.conf").write_text(f"nameserver {DNS}\n")
        run("mount", "--bind", folder / "resolv.conf", "/etc/resolv.conf")
        stack.callback(run, "umount", "/etc/resolv.conf")
        start(
            *("dns", tool("dnsmasq"), "--no-daemon", f"--conf-file={os.devnull}", "--no-resolv"),
            *("--no-hosts", "--bind-interfaces", f"--listen-address={DNS}", "--local=/#/"),
            *(f"--host-record=opserve,{address}" for address in ADDRESSES),
        )
        models = shutil.copytree(ROOT / "deploy/models", folder / "models")
        (models / "broken.json").write_text("{}")
        for name, file in (more_models or {}).items():
            shutil.copy(file, models / name)
        serve = *OPSERVE, "serve", "--workers", "1", "--models", models, "--port", "8000", "--host"
        servers = [start(address, *serve, address) for address in ADDRESSES]
        for address, server in zip(ADDRESSES, servers, strict=True):
            with Client(f"{address}:8000") as client:
                wait_for(client.is_ready, server)
        yield start, folder, servers


def _executed(address):
    families = text_string_to_metric_families(httpx.get(f"http://{address}:8000/metrics").text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == "opserve_requests_total" and "ABS" in sample.labels.values()
    )


def _query(expression):
    with suppress(httpx.HTTPError):
        answer = httpx.get("http://127.0.0.1:9090/api/v1/query", params={"query": expression})
        return [float(x["value"][1]) for x in answer.raise_for_status().json()["data"]["result"]]
    return []


def prometheus():
    tool("prometheus")
    for key in "", "a $ecret":
        _scrape(key)
    Path("/tmp/opserve-api-key").unlink()
    return "found both replicas by DNS, and counted each one's requests, with a key and without"


def _scrape(key):
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["prometheus"]
    entrypoint = [word.replace("$$", "$") for word in service["entrypoint"]]
    with two_replicas(key) as (start, folder, _):
        for address, count in zip(ADDRESSES, (3, 4), strict=True):
            with Client(f"{address}:8000", api_key=key or None) as client:
                for _ in range(count):
                    client.run("ABS", [np.ones(4, np.float32)])
        scraper = start(
            *("prometheus", *entrypoint, "--config.file=deploy/prometheus.yml"),
            *(f"--storage.tsdb.path={folder / 'data'}", "--web.listen-address=127.0.0.1:9090"),
        )
        wait_for(lambda: _query("up") == [1, 1], scraper)
        counts = sorted(_query('sum by (instance) (opserve_requests_total{target="ABS"})'))
        require(counts == [3, 4], f"3 and 4 requests were sent, but Prometheus has {counts}")


def start_nginx(start):
    """On 127.0.0.1:8080."""
    proxy = start(
        *("nginx", tool("nginx"), "-e", "stderr", "-c", ROOT / "deploy/nginx.conf"),
        *("-g", "daemon off; user nobody nogroup;"),
    )
    with Client("127.0.0.1:8080") as client:
        wait_for(client.is_ready, proxy)


def nginx():
    with two_replicas() as (start, folder, servers):
        start_nginx(start)
        for path, expected in [("models/broken", 503)] * 10 + [("health", 200)]:
            status = httpx.get(f"http://127.0.0.1:8080/v2/{path}/ready").status_code
            require(status == expected, f"/v2/{path}/ready gave {status}, not {expected}")
        load = start(
            *("load", *OPSERVE, "load", "ABS", "ABS,size=64K", "--url", "127.0.0.1:8080"),
            *("--concurrency", "16", "--warm-up", "0", "--duration", "10"),
            *("--max-error-rate", "0", "--json", folder / "report.json"),
        )
        wait_for(lambda: min(map(_executed, ADDRESSES)) > 200, load)
        servers[0].send_signal(signal.SIGTERM)
        require(servers[0].wait(30) == 0, "the stopped replica did not exit 0")
        before = _executed(ADDRESSES[1])
        require(load.wait(120) == 0, f"requests were lost:\n{(folder / 'load.log').read_text()}")
        require(_executed(ADDRESSES[1]) > before, "the load ended before the replica stopped")
        (stage,) = json.loads((folder / "report.json").read_text())["stages"]
    return f"one of two replicas stopped under load; all {stage['requests']} answers were right"
