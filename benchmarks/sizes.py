"""Time and peak memory of a real server as the body grows: `python -m benchmarks.sizes`."""

import http.client
import sys
import time

from tests.service.calls import ABS, abs_body, assert_abs, noise
from tests.support.server import Server

MIB = 2**20
ROUNDS = 5
MOST_BODIES = 5  # of peak memory


def seconds(server: Server, body: bytes) -> float:
    """With the standard library's client, which adds little time of its own."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    started = time.perf_counter()
    connection.request("POST", ABS, body)
    response = connection.getresponse()
    response.read()
    elapsed = time.perf_counter() - started
    connection.close()
    assert response.status == 200
    return elapsed


def measure(mebibytes: int) -> tuple[float, float]:
    """The least time, and the growth of memory in bodies, on a fresh server."""
    x, small = noise(mebibytes * MIB * 3 // 16), noise(1000)
    body = abs_body(x)
    with Server("--workers", "1", "--no-inline") as server:
        assert_abs(server.http.post(ABS, content=abs_body(small)), small)
        with server.watching_memory() as growth:
            for _ in range(ROUNDS):
                response = server.http.post(ABS, content=body)
        assert_abs(response, x)
        return min(seconds(server, body) for _ in range(ROUNDS)), growth.peak / len(body)


def main() -> None:
    print("| Body | ms | ms per MiB | Peak memory / body |\n|--:|--:|--:|--:|")
    worst = 0.0
    for mebibytes in 1, 10, 100:
        elapsed, bodies = measure(mebibytes)
        worst = max(worst, bodies)
        milliseconds = 1e3 * elapsed
        row = f"{milliseconds:.1f} | {milliseconds / mebibytes:.2f} | {bodies:.1f}x"
        print(f"| {mebibytes} MiB | {row} |", flush=True)
    if worst > MOST_BODIES:
        sys.exit(f"peak memory is past {MOST_BODIES}x the body")


if __name__ == "__main__":
    main()
