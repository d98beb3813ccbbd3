"""Servers that last as long as a `with` block."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress


@contextmanager
def running(command, log, **options):
    """A process in a group of its own, so that its children end with it."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, process_group=0, **options
        )
    process.log = log
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(condition, process, seconds=180):
    """Poll until the condition holds; exit with the process's log if it ends or time runs out."""
    deadline = time.monotonic() + seconds
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            log = process.log.read_text(errors="replace")[-20_000:]
            raise SystemExit(f"gave up waiting on {' '.join(process.args)}:\n{log}")
        time.sleep(0.1)
