"""Starting, stopping, settings and the kernel cache."""

import dataclasses
import json
import socket
import subprocess
import sys

import psutil
import pytest
from filelock import FileLock

from core_ops import ops
from core_ops.errors import Invalid
from core_ops.kernels.jit import KERNELS
from service.engine.host import usable_cpus, usable_memory
from service.settings import Settings
from tests.service.calls import (
    ABS,
    GRAPHS,
    abs_body,
    assert_abs,
    begin,
    connect,
    endless_loop,
    finish,
    noise,
)
from tests.support.server import PATIENCE, ROOT, Server, wait_until


def opserve(*arguments, python_flags=()):
    command = [sys.executable, *python_flags, "-m", "service", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_refused(server):
    try:
        connect(server).close()
    except ConnectionError:
        return True
    return False


def test_sigterm_finishes_what_is_in_flight_and_exits_0():
    with Server("--workers", "1", "--no-inline", "--stop-delay", "1") as server:
        (worker,), body = server.workers(), abs_body(noise(50_000))
        worker.suspend()
        running, queued = begin(server, ABS, body), begin(server, ABS, body)
        sending = begin(server, ABS, body[:100], len(body))
        wait_until(lambda: server.metric("opserve_requests_in_flight") == 3)
        server.process.terminate()
        worker.terminate()  # as a service manager does, to the whole group
        wait_until(lambda: not server.is_ready())
        wait_until(lambda: is_refused(server))
        worker.resume()
        sending.sendall(body[100:])
        assert [finish(connection)[0] for connection in (running, queued, sending)] == [200] * 3
        assert server.process.wait(PATIENCE) == 0
        assert has_ended(worker)


def test_a_killed_front_process_leaves_no_worker_and_no_named_memory():
    with Server("--workers", "1", "--loop-timeout", "1000", "--deadline", "1000") as server:
        (worker,) = server.workers()
        with begin(server, GRAPHS, json.dumps(endless_loop()).encode()):
            wait_until(lambda: worker.status() == psutil.STATUS_RUNNING)
            shared = [m.path for m in worker.memory_maps(grouped=False) if m.perms.endswith("s")]
            assert not [path for path in shared if path.startswith(("/dev/shm", "/tmp"))]
            server.process.kill()
            wait_until(lambda: has_ended(worker), "the busy worker to end")


def test_compiling_counts_against_no_deadline_and_leaves_the_loop_free(tmp_path):
    """Holding the cache's locks makes a compilation last for as long as the test likes."""
    locks = [FileLock(tmp_path / f"{digit:x}.lock") for digit in range(16)]
    with Server("--workers", "1", "--deadline", "1", "--cache-dir", tmp_path) as server:
        for lock in locks:
            lock.acquire()
        connection = begin(server, ABS, abs_body(noise(4)))
        connection.settimeout(1.5)
        with pytest.raises(TimeoutError):
            connection.recv(1)
        assert server.is_ready()
        for lock in locks:
            lock.release()
        connection.settimeout(PATIENCE)
        assert finish(connection)[0] == 200
        assert server.metric("opserve_request_seconds_count", stage="compile") == 1
        assert_abs(server.http.post(ABS, content=abs_body(noise(4))), noise(4))


def test_warm_compiles_every_signature_of_a_kernel(tmp_path):
    ops.catalogue()
    only = "core_ops.kernels.elementwise.lookup"
    count = sum(len(kernel.signatures.by_key) for name, kernel in KERNELS.items() if only in name)
    result = opserve("warm", "--cache-dir", tmp_path, "--only", only, "--workers", "2")
    assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("*.kernel"))) == count > 0


def test_help_imports_nothing_heavy_and_shows_every_setting():
    result = opserve("serve", "--help", python_flags=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "grpc", "fastapi", "uvicorn", "httpx"}
    manual = (ROOT / "docs/configuration.md").read_text()
    for field in dataclasses.fields(Settings):
        flag = f"--{field.name.replace('_', '-')}"
        assert flag in result.stdout
        assert f"OPSERVE_{field.name.upper()}" in result.stdout
        assert f"`{flag}`" in manual


def test_a_bad_setting_or_a_port_in_use_gets_a_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, words in [
            (["--port", taken.getsockname()[1]], "in use"),
            (["--workers", 0], "--workers"),
            (["--models", tmp_path / "absent"], "takes a folder"),
        ]:
            result = opserve("serve", *arguments)
            assert (result.returncode, words in result.stderr) == (2, True), result.stderr
            assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "1600000 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "500000 100000"}, 3),
        ("3:cpu,cpuacct:/pod", {"cpu/cpu.cfs_quota_us": "5", "cpu/cpu.cfs_period_us": "10"}, 1),
        *[
            (membership, {f"{mount}/cpu.cfs_quota_us": "30", f"{mount}/cpu.cfs_period_us": "10"}, 3)
            for membership in ("4:cpu,cpuacct:/pod", "4:cpuacct,cpu:/\n0::/")
            for mount in ("cpu,cpuacct", "cpuacct,cpu")
        ],
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_workers_follow_affinity_and_quota(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(8)))
    assert usable_cpus(cgroups(tmp_path, membership, files)) == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/memory.max": "3000", "a/b/memory.max": "max"}, 3000),
        ("4:memory:/pod", {"memory/memory.limit_in_bytes": "5000"}, 5000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": str(2**63 - 4096)}, None),
    ],
)
def test_the_memory_budget_follows_the_container(tmp_path, membership, files, expected):
    machine = psutil.virtual_memory().total
    assert usable_memory(cgroups(tmp_path, membership, files)) == (expected or machine)


def cgroups(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


def test_an_app_reads_its_settings_as_the_command_does(monkeypatch):
    for name, text in {"WORKERS": "3", "STRICT_READINESS": "1", "DEADLINE": ""}.items():
        monkeypatch.setenv(f"OPSERVE_{name}", text)
    settings = Settings.from_environment()
    assert (settings.workers, settings.strict_readiness, settings.deadline) == (3, True, 30)
    monkeypatch.setenv("OPSERVE_WORKERS", "0")
    with pytest.raises(Invalid, match="OPSERVE_WORKERS"):
        Settings.from_environment()
