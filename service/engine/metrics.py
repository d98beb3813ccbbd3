"""Prometheus metrics. Requests only bump plain numbers; a scrape turns them into families."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from service.engine.open_inference.open_sequences import OpenSequences
from service.engine.pool.pool import Pool
from service.engine.record import RequestRecord
from service.engine.statistics import BOUNDS, Histogram, ModelStatistics
from service.engine.store import ModelStore
from service.engine.versions import UNLOADED, ModelVersion, State

_MODEL_LABELS = "model", "version"
_BATCH_BOUNDS = [2**power for power in range(11)]
# These start at 0, or Prometheus would not see the first of each as an increase.
_SERVER_FAILURES = dict.fromkeys((429, 500, 503, 504), 0)
_RESTART_REASONS = "crashed", "deadline", "failed", "killed", "out_of_memory", "stalled"


class Metrics(Collector):
    """Labels hold only route patterns, and operations and models that exist."""

    def __init__(
        self, admission: Admission, pool: Pool, models: ModelStore, sequences: OpenSequences
    ) -> None:
        self._admission, self._pool, self._models = admission, pool, models
        self._sequences = sequences
        self._requests: defaultdict[tuple[str, str, int], int] = defaultdict(int)
        self._stages: defaultdict[str, defaultdict[str, Histogram]] = defaultdict(
            lambda: defaultdict(Histogram)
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
            histograms[stage].add(seconds)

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
            ("sequences", "Open sequences.", self._sequences.count),
            ("sequence_bytes", "Of their state.", self._sequences.bytes),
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
        versions = [model for model in self._models.index() if model.failure != UNLOADED]
        yield from _model_states(versions)
        yield from _model_statistics([model for model in versions if model.resident])

    def _latencies(self) -> Metric:
        family = HistogramMetricFamily(
            "opserve_request_seconds", "Latency by stage.", labels=["route", "stage"]
        )
        for route, histograms in self._stages.items():
            for stage, histogram in histograms.items():
                family.add_metric([route, stage], *_of_seconds(histogram))
        return family


def _model_states(versions: Sequence[ModelVersion]) -> Iterator[Metric]:
    states = GaugeMetricFamily(
        "opserve_model_state", "1 for the state that it is in.", labels=[*_MODEL_LABELS, "state"]
    )
    outdated = GaugeMetricFamily(
        "opserve_model_outdated", "1 if its new files were refused.", labels=_MODEL_LABELS
    )
    for model in versions:
        for state in State:
            states.add_metric([model.name, model.version, state.value], model.state is state)
        outdated.add_metric([model.name, model.version], bool(model.kept_because))
    yield from (states, outdated)


def _model_statistics(versions: Sequence[ModelVersion]) -> Iterator[Metric]:
    def histogram(name: str, help: str) -> HistogramMetricFamily:
        return HistogramMetricFamily(f"opserve_model_{name}", help, labels=_MODEL_LABELS)

    request = histogram("request_seconds", "From the queue to the answer, of successes.")
    queue = histogram("queue_seconds", "Waiting for a batch or a worker.")
    compute = histogram("compute_seconds", "Running the model, for each request.")
    batches = histogram("batch_size", "Rows in each run of the model.")
    failures = CounterMetricFamily(
        "opserve_model_failures", "Requests that failed.", labels=[*_MODEL_LABELS, "status"]
    )
    for model in versions:
        labels, statistics = [model.name, model.version], model.statistics
        request.add_metric(labels, *_of_seconds(statistics.success))
        queue.add_metric(labels, *_of_seconds(statistics.queue))
        compute.add_metric(labels, *_of_seconds(statistics.compute))
        batches.add_metric(labels, *_of_batches(statistics))
        for status, count in {**_SERVER_FAILURES, **statistics.failures}.items():
            failures.add_metric([*labels, str(status)], count)
    yield from (request, queue, compute, batches, failures)


def _of_seconds(histogram: Histogram) -> tuple[list[tuple[str, int]], float]:
    return _buckets(BOUNDS, histogram.counts), histogram.sum


def _of_batches(statistics: ModelStatistics) -> tuple[list[tuple[str, int]], float]:
    counts, rows = [0] * (len(_BATCH_BOUNDS) + 1), 0
    for size, executions in statistics.batches.items():
        counts[bisect_left(_BATCH_BOUNDS, size)] += executions.count
        rows += size * executions.count
    return _buckets(_BATCH_BOUNDS, counts), rows


def _buckets(bounds: Sequence[float], counts: Sequence[int]) -> list[tuple[str, int]]:
    names = [*(str(float(bound)) for bound in bounds), "+Inf"]
    return list(zip(names, accumulate(counts), strict=True))
