"""The generator against servers that misbehave on purpose."""

import asyncio
from array import array

import numpy as np
import pytest

from core_ops import tensor
from service.client import codec
from service.loadtest.generator import WRONG, Generator, Plan, Stage, Tally
from service.loadtest.probes import Probe
from service.loadtest.report import Thresholds, summarize

Y = tensor(np.array([1, 2, np.nan], np.float32))


def http(status, *outputs):
    body = codec.encode({"outputs": outputs})
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def measure(replies, delay=0, max_connections=1):
    """Sends one request for each reply, 10 ms apart. A reply of None hangs up."""
    waiting, total = list(replies), Tally()
    duration = (len(replies) - 0.5) / 100

    async def serve(reader, writer):
        while await reader.read(4096):
            await asyncio.sleep(delay)
            if (reply := waiting.pop(0)) is None:
                break
            writer.write(reply)
        writer.close()

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            plan = Plan(url, {}, [Probe(codec.post("/"), [Y])], 0, duration, 120, max_connections)
            await Generator(plan, 0, 1).run(Stage(rate=100), total.add)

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
