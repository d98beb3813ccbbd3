"""How long starting takes, with an empty kernel cache and a filled one.

python -m benchmarks.startup [--warm]   # with --warm, also how long `opserve warm` takes
"""

import subprocess
import sys
import tempfile
import time

from benchmarks.timing import machine, print_table
from tests.service.calls import ABS, abs_body, assert_abs, noise
from tests.support.server import Server, wait_until


def command_seconds(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def server_seconds(cache):
    """To the first answer, and then from killing the only worker to the next answer."""
    x, started = noise(100_000), time.perf_counter()
    with Server("--workers", "1", "--cache-dir", cache) as server:
        assert_abs(server.http.post(ABS, content=abs_body(x)), x)
        answered = time.perf_counter()
        server.workers()[0].kill()
        wait_until(lambda: server.http.post(ABS, content=abs_body(x)).status_code == 200)
        return answered - started, time.perf_counter() - answered


def main():
    with tempfile.TemporaryDirectory() as cache:
        cold, _ = server_seconds(cache)
        warm, replaced = server_seconds(cache)
    rows = {
        "`opserve --help`": min(command_seconds("-m", "service", "--help") for _ in range(5)),
        "First answer, empty kernel cache": cold,
        "First answer, filled kernel cache": warm,
        "An answer after the worker is killed": replaced,
    }
    if "--warm" in sys.argv:
        with tempfile.TemporaryDirectory() as cache:
            rows["`opserve warm`"] = command_seconds("-m", "service", "warm", "--cache-dir", cache)
    imports = min(command_seconds("-c", "import fastapi, numba") for _ in range(3))
    print(machine(), end="\n\n")
    header = ["Until", "Seconds", "÷ importing FastAPI and Numba"]
    print_table(header, [[k, f"{s:.2f}", f"{s / imports:.1f}x"] for k, s in rows.items()])


if __name__ == "__main__":
    main()
