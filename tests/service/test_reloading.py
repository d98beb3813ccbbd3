"""Following the models folder, without `--allow-model-changes`."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.service.calls import one_node_graph
from tests.service.test_triton_repository import warnings, write_files
from tests.support.server import Server, wait_until

ABS, FLOOR = map(one_node_graph, ["ABS", "FLOOR"])
OF_ABS, OF_FLOOR = [1.5, 2.25], [-2, 2]
REQUEST = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2], "data": [-1.5, 2.25]}]}
LATEST = "version_policy { latest { num_versions: 1 } }"


def served(http, name):
    answer = http.post(f"/v2/models/{name}/infer", json=REQUEST).json()
    return answer.get("status") or (answer["model_version"], answer["outputs"][0]["data"])


def test_sighup_looks_once_and_bad_files_leave_the_old_version_serving(tmp_path):
    write_files(tmp_path, {"m/config.pbtxt": LATEST, "m/1/model.json": ABS, "one.json": ABS})
    with Server("--workers", "1", "--models", tmp_path) as server:

        def change(files):
            write_files(tmp_path, files)
            count = len(server.events("model reloaded"))
            for process in server.process, *server.workers():  # as a terminal or `kill -HUP 0` does
                process.send_signal(signal.SIGHUP)
            wait_until(lambda: len(server.events("model reloaded")) > count)

        write_files(tmp_path, {"m/2/model.json": json.dumps(FLOOR)[:50]})
        assert len(server.http.post("/v2/repository/index").json()) == 2
        change({})
        assert served(server.http, "m") == ("1", OF_ABS)
        assert server.http.get("/v2/models/m/versions/2/ready").status_code == 503
        change({"m/2/model.json": FLOOR})
        assert served(server.http, "m") == ("2", OF_FLOOR)
        assert server.http.get("/v2/models/m/versions/1/ready").status_code == 503
        change({"m/config.pbtxt": "version_policy { specific { versions: 1"})
        assert served(server.http, "m") == ("2", OF_FLOOR)
        assert "does not parse" in warnings(server, "m")
        change({"m/config.pbtxt": "version_policy { specific { versions: 7 } }"})
        assert served(server.http, "m") == ("2", OF_FLOOR)
        change({"m/config.pbtxt": "version_policy { specific { versions: 1 } }"})
        assert (served(server.http, "m"), warnings(server, "m")) == (("1", OF_ABS), "")
        change({"one.json": ""})
        assert served(server.http, "one") == ("1", OF_ABS)
        assert "0 bytes" in warnings(server, "one")
        shutil.rmtree(tmp_path / "m")
        change({})
        assert served(server.http, "m") == 404
        assert server.is_ready() and not server.metric("opserve_worker_restarts_total")


def test_twenty_switches_of_a_link_under_load_lose_no_request(tmp_path):
    """The layout is that of a Kubernetes volume."""
    models, temporary = tmp_path / "models", tmp_path / "tmp"
    temporary.mkdir()

    def release(number):
        write_files(models, {f"..{number}/m/1/model.json": FLOOR if number % 2 else ABS})
        (models / "..next").symlink_to(f"..{number}")
        (models / "..next").rename(models / "..data")
        shutil.rmtree(models / f"..{number - 1}", ignore_errors=True)
        return "1", OF_FLOOR if number % 2 else OF_ABS

    release(0)
    (models / "m").symlink_to("..data/m")
    flags = "--workers", "2", "--models", models, "--watch", "0.02"
    with Server(*flags, env={"TMPDIR": str(temporary)}) as server, ThreadPoolExecutor(2) as pool:
        ended = threading.Event()

        def keep_asking():
            with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as http:
                return {str(served(http, "m")) for _ in iter(lambda: ended.wait(0.005), True)}

        clients = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for number in range(1, 21):
                wanted = release(number)
                wait_until(lambda: served(server.http, "m") == wanted)  # noqa: B023
        finally:
            ended.set()
        for client in clients:
            assert client.result() == {"('1', [1.5, 2.25])", "('1', [-2.0, 2.0])"}
        wait_until(lambda: len(list(temporary.glob("*/*"))) == 1)
        assert not server.events("bug") + server.events("reload failed")
