"""The real Dockerfile, built by buildah on a debootstrap base and run from a read-only root."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.serving.processes import running, wait_for
from deploy.verify.commands import ROOT, WORK, require, run, tool
from service.client import Client

BASE, IMAGE, CONTAINER = "localhost/opserve-base", "localhost/opserve", "opserve"
CERTIFICATES = "/etc/ssl/certs"


def buildah(*arguments):
    storage = "--root", WORK / "storage", "--runroot", WORK / "run", "--storage-driver", "vfs"
    return run("buildah", *storage, *arguments)


def _make_base():
    """Debian with Python stands in for the official Python image, so no registry is needed."""
    rootfs = WORK / "rootfs"
    if not (rootfs / "usr/bin/python3").exists():
        shutil.rmtree(rootfs, ignore_errors=True)
        packages = "--include=python3,python3-venv,ca-certificates"
        run("debootstrap", "--variant=minbase", packages, "trixie", rootfs)
    container = buildah("from", "scratch")
    buildah("add", container, rootfs, "/")
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/bin:/bin", container)
    buildah("commit", "--rm", container, BASE)


def build():
    WORK.mkdir(parents=True, exist_ok=True)
    if BASE not in buildah("images", "--format", "{{.Name}}").split():
        _make_base()
    buildah(
        *("build", "--isolation", "chroot", "--format", "docker", "--pull-never"),
        *("--build-arg", f"BASE={BASE}", "--volume", f"{CERTIFICATES}:{CERTIFICATES}:ro"),
        *("--tag", IMAGE, ROOT),
    )
    buildah("rm", "--all")
    buildah("from", "--pull-never", "--name", CONTAINER, IMAGE)
    kernels = list(Path(buildah("mount", CONTAINER), "opt/opserve/kernels").glob("*.kernel"))
    require(kernels, "the image has no compiled kernels")
    return f"built, with {len(kernels)} compiled kernels"


class Container:
    """The image's files, user and environment, with a read-only root and a quota of one CPU."""

    def __init__(self, **environment):
        self.config = json.loads(buildah("inspect", "--type", "image", IMAGE))["Docker"]["config"]
        self.environment = dict(pair.split("=", 1) for pair in self.config["Env"]) | environment
        self.root = root = Path(buildah("mount", CONTAINER))
        run("mount", "--bind", root, root)
        run("mount", "-o", "remount,bind,ro", root)
        run("mount", "-t", "proc", "proc", root / "proc")
        run("mount", "--rbind", "/dev", root / "dev")
        for folder in "tmp", "sys":
            run("mount", "-t", "tmpfs", "tmpfs", root / folder)
        (root / "sys/fs/cgroup/cpu").mkdir(parents=True)
        quota = {"cpu.max": "100000 100000"}
        quota |= {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}
        for name, text in quota.items():  # as an engine shows it; nothing enforces it here
            (root / "sys/fs/cgroup" / name).write_text(text)

    def command(self, words):
        return [tool("chroot"), f"--userspec={self.config['User']}", self.root, *words]

    def is_healthy(self):
        check = self.command(self.config["Healthcheck"]["Test"][1:])
        return subprocess.run(check, env=self.environment, capture_output=True).returncode == 0

    def compiled(self):
        return list((self.root / "tmp").rglob("*.kernel"))

    @contextmanager
    def serving(self):
        command = self.command(self.config["Entrypoint"] + self.config["Cmd"])
        with (
            running(command, WORK / "image.log", env=self.environment) as server,
            Client() as client,
        ):
            wait_for(client.is_ready, server, seconds=900)
            x = np.linspace(0, 9, 100_000, dtype=np.float32)
            (y,) = client.run("SQRT", [x])
            require(np.array_equal(y, np.sqrt(x)), "SQRT is wrong")
            yield server


def _run_every_example():
    with Client() as client, httpx.Client(base_url=client.url, timeout=600) as http:
        names = [operation["name"] for operation in client.operations()]
        for name in names:
            example = client.operation(name)["example"]
            answer = http.post(example["path"], json=example["body"])
            require(answer.is_success, f"the example of {name} got {answer.text}")
        require(http.get("/").is_success, "the web page is missing")
    return len(names)


def serves():
    container = Container()
    require(not container.is_healthy(), "the health check passes with no server")
    with container.serving() as server:
        front = psutil.Process(server.pid)
        require(front.uids().effective != 0, "the server runs as root")
        require(os.statvfs(container.root).f_flag & os.ST_RDONLY, "the root can be written")
        require(container.is_healthy(), "the health check fails")
        count = _run_every_example()
        require(not container.compiled(), "kernels were missing from the image's cache")
        workers = len(front.children())
        require(workers == 1, f"{workers} workers started under a quota of one CPU")
        server.send_signal(signal.SIGTERM)
        require(server.wait(30) == 0, f"SIGTERM gave the exit status {server.returncode}")
    return f"ran {count} operations as non-root, read-only, within the quota, compiling nothing"


def recompiles():
    container = Container(NUMBA_CPU_NAME="generic")
    with container.serving():
        require(container.compiled(), "it ran kernels that were compiled for another CPU")
        return f"answers after compiling {len(container.compiled())} kernels into /tmp"
