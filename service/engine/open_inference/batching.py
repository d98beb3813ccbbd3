"""Running checked requests together, where that gives each the bytes that it would get alone."""

import time
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from core_ops.errors import OpserveError
from core_ops.model import Operand
from core_ops.runtime.caches import BoundedCache
from core_ops.runtime.plan import Plan
from service.engine.open_inference.rows import mixes_because
from service.protocol.open_inference.inference import Call, Results, concatenated
from service.protocol.open_inference.interface import Interface

_KEPT_VERDICTS = 128  # about as many schedules as a worker's cache has room for
# A trial checks that a new set of shapes may be batched, and can cost a hundred runs. With inputs
# of every length that would outweigh the gain, so the time for trials is limited.
_TRIAL_SHARE = 0.05  # of all time
_TRIAL_BURST = 1.0  # seconds of trials that may run ahead of that share


@dataclass
class _Trials:
    """Of one plan."""

    # For each set of shapes: whether a batch of them gives the bytes of its parts.
    verdicts: BoundedCache[bool] = field(default_factory=BoundedCache)
    paid_off_at: float = 0.0  # when the share will have covered the trials so far

    @property
    def is_affordable(self) -> bool:
        return self.paid_off_at < time.monotonic() + _TRIAL_BURST / _TRIAL_SHARE

    def charge(self, seconds: float) -> None:
        self.paid_off_at = max(self.paid_off_at, time.monotonic()) + seconds / _TRIAL_SHARE


_trials: "weakref.WeakKeyDictionary[Plan, _Trials]" = weakref.WeakKeyDictionary()


class RunResult(NamedTuple):
    results: Results
    seconds: float
    batch_rows: int  # 0 for all but the first of a batch


def apart_because(interface: Interface, row: Sequence[Operand]) -> str | None:
    """Why the model's requests should never wait for each other, judging by one usual row."""
    if interface.takes_one_row:
        return "the model's file fixes its batch size at 1"
    if all(x.is_shaped for x in row):
        with suppress(OpserveError):  # then real requests will tell
            return mixes_because(interface.program.plan(), _with_rows(row, 2))
    return None


def run_all(calls: Sequence[Call]) -> dict[Call, RunResult | OpserveError]:
    outcomes: dict[Call, RunResult | OpserveError] = {}
    for batch in _batches(calls):
        if len(batch) > 1:
            with suppress(OpserveError):  # one of them is at fault, and fails alone
                outcomes |= _run_batch(batch)
        outcomes |= {call: _run_alone(call) for call in batch if call not in outcomes}
    return outcomes


def _batches(calls: Sequence[Call]) -> Iterator[list[Call]]:
    alike: defaultdict[Hashable, list[Call]] = defaultdict(list)
    for call in calls:
        if not call.rows or call.interface.takes_one_row:
            yield [call]
            continue
        batch = alike[call.interface, call.profile, *(x.shape[1:] for x in call.inputs)]
        if batch and sum(x.rows for x in batch) + call.rows > call.interface.max_batch_size:
            yield batch.copy()
            batch.clear()
        batch.append(call)
    yield from alike.values()


def _run_alone(call: Call) -> RunResult | OpserveError:
    started = time.perf_counter()
    try:
        return RunResult(call.run(), time.perf_counter() - started, call.rows or 1)
    except OpserveError as error:
        return error.with_traceback(None)


def _run_batch(calls: list[Call]) -> dict[Call, RunResult]:
    """Empty if they must run apart."""
    first = calls[0]
    plan = first.interface.program.plan(first.profile)
    trials = _trials.get(plan) or _trials.setdefault(plan, _Trials())
    sizes = frozenset([sum(call.rows for call in calls), *(call.rows for call in calls)])
    key = sizes, tuple(x.shape[1:] for x in first.inputs)
    if (verdict := trials.verdicts.get(key)) is not None:
        return _run_joined(calls) if verdict else {}
    if not trials.is_affordable:
        return {}
    started = time.process_time()
    try:
        parts = _trial(plan, calls, sizes)
    finally:
        trials.charge(time.process_time() - started)
    trials.verdicts.put(key, bool(parts), 1, _KEPT_VERDICTS)
    return parts


def _trial(plan: Plan, calls: list[Call], sizes: frozenset[int]) -> dict[Call, RunResult]:
    """The graph proves that rows do not mix. A kernel might still add in another order for another
    size, so the batch is also compared with its parts."""
    if any(mixes_because(plan, _with_rows(calls[0].inputs, rows)) for rows in sizes - {1}):
        return {}
    parts = _run_joined(calls)
    return parts if all(_are_same(ran.results, call.run()) for call, ran in parts.items()) else {}


def _run_joined(calls: list[Call]) -> dict[Call, RunResult]:
    first, total, started = calls[0], sum(call.rows for call in calls), time.perf_counter()
    inputs = [concatenated(xs) for xs in zip(*(call.inputs for call in calls), strict=True)]
    results = first.interface.program.run(inputs, first.profile).outputs
    seconds, start, parts = time.perf_counter() - started, 0, {}
    for call in calls:
        own = {name: _rows(x, start, call.rows, total) for name, x in results.items()}
        parts[call] = RunResult(own, seconds, 0 if start else total)
        start += call.rows
    return parts


def _with_rows(inputs: Sequence[Operand], count: int) -> list[Operand]:
    return [x.shaped((count, *x.shape[1:])) for x in inputs]


def _rows(operand: Operand, start: int, count: int, total: int) -> Operand:
    each = operand.shape[0] // total
    return operand.holding(np.asarray(operand)[start * each : (start + count) * each])


def _are_same(first: Results, second: Results) -> bool:
    return all(np.asarray(x).tobytes() == np.asarray(second[k]).tobytes() for k, x in first.items())
