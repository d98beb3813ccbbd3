"""Running checked requests together, where that gives each the bytes that it would get alone."""

import time
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from core_ops.errors import OpserveError
from core_ops.model import Operand
from core_ops.runtime.caches import BoundedCache
from core_ops.runtime.plan import Plan
from service.engine.open_inference.rows import mixes_because
from service.protocol.open_inference.inference import Call, Results, concatenated
from service.protocol.open_inference.interface import Interface

_KEPT_VERDICTS = 4096
# For each plan and set of input shapes: whether a batch of them has given the bytes of its parts.
_verdicts: "weakref.WeakKeyDictionary[Plan, BoundedCache[bool]]" = weakref.WeakKeyDictionary()


class Ran(NamedTuple):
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


def run_all(calls: Sequence[Call]) -> dict[Call, Ran | OpserveError]:
    outcomes: dict[Call, Ran | OpserveError] = {}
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


def _run_alone(call: Call) -> Ran | OpserveError:
    started = time.perf_counter()
    try:
        return Ran(call.run(), time.perf_counter() - started, call.rows or 1)
    except OpserveError as error:
        return error.with_traceback(None)


def _run_batch(calls: list[Call]) -> dict[Call, Ran]:
    """Empty if they must run apart.

    The graph proves that rows do not mix. A kernel might still add in another order for another
    size, so the first batch with each set of shapes is also compared with its parts.
    """
    first, started = calls[0], time.perf_counter()
    program, total = first.interface.program, sum(call.rows for call in calls)
    plan, sizes = program.plan(first.profile), frozenset(call.rows for call in calls)
    verdicts = _verdicts.setdefault(plan, BoundedCache())
    key = total, sizes, *(x.shape[1:] for x in first.inputs)
    verdict = verdicts.get(key)
    if verdict is None and any(
        mixes_because(plan, _with_rows(first.inputs, rows)) for rows in {total, *sizes} - {1}
    ):
        verdicts.put(key, verdict := False, 1, _KEPT_VERDICTS)
    if verdict is False:
        return {}
    inputs = [concatenated(xs) for xs in zip(*(call.inputs for call in calls), strict=True)]
    results, start, parts = program.run(inputs, first.profile).outputs, 0, {}
    seconds = time.perf_counter() - started
    for call in calls:
        own = {name: _rows(x, start, call.rows, total) for name, x in results.items()}
        parts[call] = Ran(own, seconds, 0 if start else total)
        start += call.rows
    if verdict is None:
        verdict = all(_are_same(ran.results, call.run()) for call, ran in parts.items())
        verdicts.put(key, verdict, 1, _KEPT_VERDICTS)
    return parts if verdict else {}


def _with_rows(inputs: Sequence[Operand], count: int) -> list[Operand]:
    return [x.shaped((count, *x.shape[1:])) for x in inputs]


def _rows(operand: Operand, start: int, count: int, total: int) -> Operand:
    each = operand.shape[0] // total
    return operand.holding(np.asarray(operand)[start * each : (start + count) * each])


def _are_same(first: Results, second: Results) -> bool:
    return all(np.asarray(x).tobytes() == np.asarray(second[k]).tobytes() for k, x in first.items())
