"""Prometheus metrics. Requests only bump plain numbers; a scrape turns them into families."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from service.engine.admission import Admission
from service.engine.pool.pool import Pool
from service.engine.record import RequestRecord

_BOUNDS = [float(f"{step}e{power}") for power in range(-4, 2) for step in (1, 2.5, 5)]
_RESTART_REASONS = "crashed", "deadline", "failed", "killed", "out_of_memory", "stalled"


class _Histogram:
    __slots__ = "counts", "sum"

    def __init__(self) -> None:
        self.counts = [0] * (len(_BOUNDS) + 1)
        self.sum = 0.0


class Metrics(Collector):
    """Labels hold only route patterns, and operations and models that exist."""

    def __init__(self, admission: Admission, pool: Pool) -> None:
        self._admission, self._pool = admission, pool
        self._requests: defaultdict[tuple[str, str, int], int] = defaultdict(int)
        self._stages: defaultdict[str, defaultdict[str, _Histogram]] = defaultdict(
            lambda: defaultdict(_Histogram)
        )
        self._received = self._sent = 0
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def record(self, route: str, record: RequestRecord) -> None:
        self._requests[route, record.target, record.status] += 1
        self._received += record.received
        self._sent += record.sent
        histograms = self._stages[route]
        for stage, seconds in record.stages.items():
            histogram = histograms[stage]
            histogram.counts[bisect_left(_BOUNDS, seconds)] += 1
            histogram.sum += seconds

    def forget(self, target: str) -> None:
        """Drop the series of a deleted model, so that names that come and go do not pile up."""
        for key in list(self._requests):
            if key[1] == target and not key[0].startswith("/v1/ops/"):
                del self._requests[key]

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            "opserve_requests", "Requests answered.", labels=["route", "target", "status"]
        )
        for (route, target, status), count in self._requests.items():
            requests.add_metric([route, target, str(status)], count)
        yield requests
        yield self._latencies()
        yield CounterMetricFamily("opserve_received_bytes", "Of request bodies.", self._received)
        yield CounterMetricFamily("opserve_sent_bytes", "Of response bodies.", self._sent)
        admission, pool = self._admission, self._pool
        for name, help, value in (
            ("requests_in_flight", "Admitted and not yet answered.", admission.requests),
            ("bytes_in_flight", "Of admitted bodies and unsent answers.", pool.memory.in_flight),
            ("memory_bytes", "Used or claimed by all the processes.", pool.memory.used()),
            ("memory_limit_bytes", "The budget for them.", pool.memory.limit),
            ("queued_requests", "Waiting for a worker, or for room.", pool.queued),
            ("workers", "Worker processes wanted.", pool.size),
            ("workers_ready", "Worker processes that can execute.", pool.ready_workers),
        ):
            yield GaugeMetricFamily(f"opserve_{name}", help, value)
        restarts = CounterMetricFamily(
            "opserve_worker_restarts", "Workers replaced.", labels=["reason"]
        )
        for reason in _RESTART_REASONS:
            restarts.add_metric([reason], pool.restarts[reason])
        yield restarts

    def _latencies(self) -> Metric:
        family = HistogramMetricFamily(
            "opserve_request_seconds", "Latency by stage.", labels=["route", "stage"]
        )
        bounds = [*map(str, _BOUNDS), "+Inf"]
        for route, histograms in self._stages.items():
            for stage, histogram in histograms.items():
                buckets = list(zip(bounds, accumulate(histogram.counts), strict=True))
                family.add_metric([route, stage], buckets, histogram.sum)
        return family
