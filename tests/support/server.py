"""A real `opserve serve` process on a free loopback port.

with Server("--workers", "1", env={"OPSERVE_API_KEY": "k"}) as server:
    server.http.post("/v1/ops/ABS", json=...)  # or any client, at server.url
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
PATIENCE = 60  # seconds; only a hang should ever take this long, however busy the machine
COMPILING_PATIENCE = 900  # loading models with a cold kernel cache


def wait_until(condition, what="the condition", patience=PATIENCE):
    """Polls until `condition()` gives something true, and returns that."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, *arguments, env=None, wait=True, launcher=()):
        """Returns once the server is ready or, without `wait`, once it listens.

        `launcher` is a command that becomes the one that follows it, as `nice` does.
        """
        self._folder = tempfile.TemporaryDirectory(prefix="opserve-test-")
        self._log = Path(self._folder.name, "log")
        self.http = None
        serve = sys.executable, "-m", "service", "serve", "--port", "0"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*launcher, *serve, *map(str, arguments)],
                cwd=ROOT,
                env={**os.environ, **(env or {})},
                stdout=log,
                stderr=log,
            )
        try:
            listening = wait_until(self._listening, "the server to listen")
            self.url, self.grpc = listening["url"], listening.get("grpc")
            self.port = httpx.URL(self.url).port
            self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)
            if wait:
                self.wait_ready()
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.http:
            self.http.close()
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._folder.cleanup()

    def is_ready(self):
        return self.http.get("/v2/health/ready").status_code == 200

    def wait_ready(self):
        wait_until(self.is_ready, "the server to be ready", COMPILING_PATIENCE)

    def log(self):
        return self._log.read_text()

    def events(self, name):
        """The log's records of one event."""
        lines = [line for line in self.log().split("\n")[:-1] if line.startswith("{")]
        return [record for record in map(json.loads, lines) if record["event"] == name]

    def workers(self):
        """The worker processes, as psutil sees them."""
        return psutil.Process(self.process.pid).children()

    def memory(self):
        """Private resident bytes of the front process and the workers, and their shared memory."""
        total = 0
        for process in psutil.Process(self.process.pid), *self.workers():
            with suppress(psutil.NoSuchProcess):
                usage = process.memory_info()
                total += usage.rss - usage.shared
        return total + sum(self.shared_memory().values())

    def proportional_memory(self):
        """PSS of all the processes: a page that several of them map counts once."""
        total = 0
        for process in psutil.Process(self.process.pid), *self.workers():
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total

    def shared_memory(self):
        """The bytes in each region that the front process has open, by its inode."""
        regions = {}
        for descriptor in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with suppress(OSError):
                if "memfd:" in os.readlink(descriptor):
                    status = descriptor.stat()
                    regions[status.st_ino] = 512 * status.st_blocks
        return regions

    @contextmanager
    def watching_memory(self):
        """Afterwards, `.peak` is the most that `memory` was seen to grow by."""
        start, growth, ended = self.memory(), SimpleNamespace(peak=0), threading.Event()

        def watch():
            while not ended.wait(0.005):
                growth.peak = max(growth.peak, self.memory() - start)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield growth
        finally:
            ended.set()
            watcher.join()

    def metric(self, name, **labels):
        """The sum of the samples of that name that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def _listening(self):
        assert self.process.poll() is None, f"the server exited:\n{self.log()}"
        return next(iter(self.events("listening")), None)
