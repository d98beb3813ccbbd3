"""What a load test found: figures, verdicts, a table and a plot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from service.loadtest.generator import WRONG, Stage, Tally

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
_BUSY = 0.9  # of a core
_LATE = 0.05  # of the arrivals
_STALL = 0.5  # seconds


@dataclass(frozen=True)
class Result:
    stage: str
    requests: int
    seconds: float
    throughput: float  # right answers a second
    latency_ms: dict[str, float]  # of right answers; empty if there were none
    errors: dict[str, int]
    generator_cpu: float
    generator_bottleneck: str | None
    server_stall_seconds: float | None  # the longest


def summarize(stage: Stage, tally: Tally, duration: float) -> Result:
    right, seconds = len(tally.latencies), max(tally.seconds, duration)
    requests = right + tally.errors.total()
    latency_ms = {
        name: float(np.percentile(tally.latencies, rank, method="inverted_cdf")) * 1000
        for name, rank in PERCENTILES.items()
        if right
    }
    stall = _stall(tally)
    return Result(
        str(stage),
        requests,
        seconds,
        right / seconds,
        latency_ms,
        dict(sorted(tally.errors.items())),
        tally.cpu_share,
        _bottleneck(tally, requests, has_stalled=stall is not None),
        stall,
    )


def _stall(tally: Tally) -> float | None:
    """A silence that neither a pause of the generator nor the usual latency explains."""
    usual = min(tally.latencies, default=0.0)
    return tally.silence if tally.silence - tally.paused > max(_STALL, 5 * usual) else None


def _bottleneck(tally: Tally, requests: int, *, has_stalled: bool) -> str | None:
    remedy = "raise --processes, or run it on other cores"
    if tally.cpu_share > _BUSY:
        return f"a process used {tally.cpu_share:.0%} of a core; {remedy}"
    if tally.late > _LATE * requests:
        return f"it sent {tally.late:,} requests over 10 ms late; {remedy}"
    if tally.held > _LATE * requests and not has_stalled:  # a stall fills every connection
        return f"{tally.held:,} requests waited for a connection; raise --max-connections"
    return None


@dataclass(frozen=True)
class Thresholds:
    max_p99: float | None = None
    max_error_rate: float | None = None
    min_throughput: float | None = None

    def failures(self, result: Result) -> Iterator[str]:
        if WRONG in result.errors:
            yield f"{result.errors[WRONG]:,} answers were wrong"
        if not result.latency_ms:
            yield "no request got a right answer"
            return
        p99, error_rate = result.latency_ms["p99"], sum(result.errors.values()) / result.requests
        if self.max_p99 is not None and p99 > self.max_p99:
            yield f"p99 is {p99:.2f} ms, above {self.max_p99:g}"
        if self.max_error_rate is not None and error_rate > self.max_error_rate:
            yield f"the error rate is {error_rate:.3g}, above {self.max_error_rate:g}"
        if self.min_throughput is not None and result.throughput < self.min_throughput:
            yield f"the throughput is {result.throughput:,.1f} req/s, below {self.min_throughput:g}"


HEADER = f"{'stage':18}{'req/s':>10}{''.join(f'{p} ms'.rjust(10) for p in PERCENTILES)}  errors"


def row(result: Result) -> str:
    times = [f"{ms:10.2f}" for ms in result.latency_ms.values()]
    times = times or [f"{'-':>10}"] * len(PERCENTILES)
    errors = ", ".join(f"{kind}: {count:,}" for kind, count in result.errors.items())
    return f"{result.stage:18}{result.throughput:10,.1f}{''.join(times)}  {errors or 'none'}"


def notes(result: Result) -> Iterator[str]:
    if seconds := result.server_stall_seconds:
        yield f"the server stalled: it answered nothing for {seconds:.1f} s"
    if result.generator_bottleneck:
        yield f"the generator was the bottleneck: {result.generator_bottleneck}"


def plot(results: Sequence[Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    measured = [result for result in results if result.latency_ms]
    throughputs = [result.throughput for result in measured]
    for name in "p99", "p90", "p50":
        axes.plot(throughputs, [r.latency_ms[name] for r in measured], "o-", label=name)
    for result in measured:
        marks = [" *"] * bool(result.generator_bottleneck)
        if result.errors:
            marks.append(f"\n{sum(result.errors.values()) / result.requests:.1%} errors")
        point = result.throughput, result.latency_ms["p99"]
        axes.annotate(
            result.stage + "".join(marks), point, (-6, 6), textcoords="offset points", ha="right"
        ).set_fontsize(8)
    is_limited = any(result.generator_bottleneck for result in measured)
    footnote = "\n* the generator was the bottleneck" * is_limited
    axes.set(xlabel=f"right answers a second{footnote}", ylabel="latency, ms")
    axes.set_title(title, fontsize=10, wrap=True, parse_math=False)
    if measured:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.margins(y=0.15)
        axes.set_xlim(0, max(throughputs) * 1.1)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=120)
