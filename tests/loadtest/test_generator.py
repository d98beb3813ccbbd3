"""The generator against servers that misbehave on purpose."""

import asyncio
import time
from array import array
from functools import cache

import numpy as np
import pytest

from core_ops import tensor
from service.client import codec
from service.loadtest.generator import WRONG, Generator, LoadSettings, Stage, Tally
from service.loadtest.probes import Probe
from service.loadtest.report import Thresholds, notes, summarize

Y = tensor(np.array([1, 2, np.nan], np.float32))


def http(status, *outputs):
    body = codec.encode({"outputs": outputs})
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def measure(replies, delay=0, max_connections=1, frozen=(0, 0)):
    """Sends one request for each reply, 10 ms apart. A reply of None hangs up.

    Between the two times of `frozen`, in seconds from the first request, nothing is answered.
    """
    waiting, total = list(replies), Tally()
    start = cache(time.monotonic)
    duration = (len(replies) - 0.5) / 100

    async def serve(reader, writer):
        while await reader.read(4096):
            now = time.monotonic() - start()
            await asyncio.sleep(frozen[1] - now if frozen[0] < now < frozen[1] else delay)
            if (reply := waiting.pop(0)) is None:
                break
            writer.write(reply)
        writer.close()

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            settings = LoadSettings(
                url, {}, [Probe(codec.post("/"), [Y])], 0, duration, 120, max_connections
            )
            await Generator(settings, 0, 1).run(Stage(rate=100), total.add)

    asyncio.run(main())
    return summarize(Stage(rate=100), total, duration)


def test_each_kind_of_failure_is_counted():
    wrong = tensor(np.array([1, 2.01, np.nan], np.float32))
    result = measure([http(200, Y), http(200, wrong), http(429), None, b"junk", http(200, Y)])
    assert result.requests == 6
    assert result.errors == {WRONG: 1, "429": 1, "connection": 2}
    assert list(Thresholds().failures(result)) == ["1 answers were wrong"]


def test_latency_counts_from_the_scheduled_time():
    # The tenth is due at 90 ms, and cannot be answered before 500 ms.
    result = measure([http(200, Y)] * 10, delay=0.05)
    assert result.latency_ms["max"] > 400
    assert result.generator_bottleneck


def test_a_server_that_freezes_is_blamed_and_the_generator_is_not():
    result = measure([http(200, Y)] * 100, max_connections=20, frozen=(0.2, 2.2))
    assert result.server_stall_seconds > 1.5
    assert "connection" not in (result.generator_bottleneck or "")
    assert "the server stalled" in next(notes(result))


@pytest.mark.parametrize(("latency", "paused"), [(2.9, 0), (0.001, 2.8)])
def test_a_slow_model_or_a_paused_generator_is_no_stall(latency, paused):
    tally = Tally(array("d", [latency]), silence=3, paused=paused)
    assert summarize(Stage(1), tally, 10).server_stall_seconds is None


@pytest.mark.parametrize(
    "outputs",
    [
        [],
        [tensor(np.array([1, 3], np.int32))],
        [tensor(np.array([[1, 2]], np.int32))],
        [tensor(np.array([1, 2], np.uint8))],
        [{"type": "TENSOR_INT32", "shape": [2]}],
    ],
)
def test_an_answer_must_match_in_count_value_shape_and_type(outputs):
    right = [tensor(np.array([1, 2], np.int32))]
    probe = Probe(codec.post("/"), right)
    assert probe.is_answered_by(codec.encode({"outputs": right}), {})
    assert not probe.is_answered_by(codec.encode({"outputs": outputs}), {})


def test_figures_thresholds_and_the_generators_own_limit():
    tally = Tally(array("d", np.arange(1, 101) / 1000), seconds=2)
    tally.errors["503"] = 25
    result = summarize(Stage(4), tally, 2)
    assert result.latency_ms == pytest.approx({"p50": 50, "p90": 90, "p99": 99, "max": 100})
    assert (result.throughput, result.generator_bottleneck) == (50, None)
    assert not list(Thresholds(99.1, 0.2, 50).failures(result))
    assert len(list(Thresholds(98, 0.19, 51).failures(result))) == 3
    tally.cpu_share = 0.97
    assert "97%" in summarize(Stage(4), tally, 2).generator_bottleneck
