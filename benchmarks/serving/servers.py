"""Each server, on loopback, with its default settings but for access logs and compression."""

import json
import os
import shutil
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.serving.environments import environment, site_packages
from benchmarks.serving.processes import running, wait_for
from service.engine.host import usable_cpus

ROOT = Path(__file__).parents[2]
PEERS = Path(__file__).with_name("peers")
LOOPBACK = "127.0.0.1"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


class Servers(ExitStack):
    """Starts servers of these models, each giving its URL, and stops them all at the end."""

    def __init__(self, models):
        super().__init__()
        self.models = models
        self._processes = {}  # by URL
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def _start(self, port, command, models=(), **variables):
        log, url = self.folder / f"{port}.log", f"http://{LOOPBACK}:{port}"
        process = self.enter_context(running(command, log, cwd=ROOT, env=os.environ | variables))
        paths = ["health", *(f"models/{model.name}" for model in models)]
        wait_for(lambda: _is_ready(url, paths), process, seconds=900)
        self._processes[url] = psutil.Process(process.pid)
        return url

    def cpu_seconds(self, url):
        """Used so far by a server and its workers."""
        front = self._processes[url]
        return sum(sum(each.cpu_times()[:2]) for each in (front, *front.children(recursive=True)))

    def opserve(self, *flags):
        port, store = free_port(), self.folder / "opserve"
        store.mkdir(exist_ok=True)
        for model in self.models:
            shutil.copyfile(model.file, store / f"{model.name}{model.file.suffix}")
        command = sys.executable, "-m", "service", "serve", "--port", port, "--models", store
        return self._start(port, [*command, *flags], self.models)

    def uvicorn(self, module, *flags, **variables):
        port = free_port()
        command = sys.executable, "-m", "uvicorn", f"benchmarks.serving.peers.{module}:app"
        return self._start(port, [*command, "--port", port, "--no-access-log", *flags], **variables)

    def mlserver(self):
        port, store = free_port(), self.folder / "mlserver"
        for model in self.models:
            settings = {"name": model.name, "implementation": "mlserver_model.Model"}
            settings["parameters"] = {"extra": {"file": model.peer_file}}
            (store / model.name).mkdir(parents=True)
            (store / model.name / "model-settings.json").write_text(json.dumps(settings))
        settings = {"host": LOOPBACK, "debug": False, "gzip_enabled": False}
        settings |= {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
        settings |= {"metrics_dir": str(store / "m"), "environments_dir": str(store / "e")}
        (store / "settings.json").write_text(json.dumps(settings))
        command = environment("mlserver") / "bin/mlserver", "start", store
        return self._start(port, command, self.models, PYTHONPATH=str(PEERS))

    def triton(self):
        port, store = free_port(), self.folder / "triton"
        packages = site_packages(environment("triton"))
        # The Python backend ignores PYTHONPATH.
        source = f"import sys; sys.path[:0] = {[str(packages), str(PEERS)]}\n"
        source += (PEERS / "triton_model.py").read_text()
        for model in self.models:
            (store / model.name / "1").mkdir(parents=True)
            (store / model.name / "1/model.py").write_text(source)
            (store / model.name / "config.pbtxt").write_text(_triton_config(model))
        home = packages / "pytriton/tritonserver"
        stub = "python_backend_stubs/{}.{}/triton_python_backend_stub".format(*sys.version_info)
        if not (home / "backends/python" / Path(stub).name).exists():
            shutil.copy(home / stub, home / "backends/python")
        command = [
            *(home / "bin/tritonserver", "--model-repository", store),
            *("--backend-directory", home / "backends", "--allow-grpc", "false"),
            *("--http-address", LOOPBACK, "--http-port", port),
            *("--metrics-address", LOOPBACK, "--metrics-port", free_port()),
        ]
        return self._start(
            port,
            command,
            self.models,
            PYTHONHOME=sys.base_prefix,
            LD_LIBRARY_PATH=f"{sys.base_prefix}/lib:{packages}/nvidia_pytriton.libs",
        )


def _is_ready(url, paths):
    with suppress(httpx.TransportError):
        return all(httpx.get(f"{url}/v2/{path}/ready").is_success for path in paths)
    return False


def _triton_config(model):
    """As many instances as opserve has workers."""
    tensors = [*(("input", x) for x in model.inputs), ("output", model.output)]
    declared = " ".join(
        f'{role} {{ name: "{x.name}" data_type: TYPE_{x.datatype} dims: {x.shape} }}'
        for role, x in tensors
    )
    return f"""
        backend: "python"
        {declared}
        instance_group {{ kind: KIND_CPU count: {usable_cpus()} }}
        parameters {{ key: "file" value {{ string_value: "{model.peer_file}" }} }}
    """
