"""The pool and its queues, without a transport."""

import asyncio
import random
from collections import Counter

import psutil
import pytest

from core_ops.errors import Overloaded, Unavailable
from service.engine.admission import Admission
from service.engine.memory import Budget
from service.engine.pool import process
from service.engine.pool.fair_queue import FairQueue
from service.engine.pool.job import Job
from service.engine.pool.pool import Pool, Resident
from service.settings import MIB, Settings
from tests.service import pool_jobs


def test_a_frozen_or_greedy_worker_is_replaced_by_one_that_serves_before_it_has_every_model(
    monkeypatch,
):
    monkeypatch.setattr(process, "_LONGEST_STALL", 1.0)
    limit = psutil.Process().memory_info().rss + 600 * MIB

    async def scenario(pool):
        admission = Admission(9, MIB, MIB, pool.memory)

        async def run(function, *arguments, resident=None):
            ticket = admission.admit(0)
            try:
                return await pool.run(Job(function, arguments), "", ticket, resident)
            finally:
                ticket.release()

        models = [Resident(Job(pool_jobs.load, (n,)), Job(pool_jobs.loaded)) for n in range(200)]
        for model in models:
            await pool.install(model, None)
        with pytest.raises(Unavailable, match="stalled"):
            await run(pool_jobs.freeze_while_compiling)
        assert (await run(pool_jobs.loaded, resident=models[150])).info == [150]
        while len((await run(pool_jobs.loaded)).info) < 200:  # it loads the rest while it is idle
            await asyncio.sleep(0.05)
        with pytest.raises(Unavailable, match="--max-memory-bytes"):
            await run(pool_jobs.hoard, 1200 * MIB)
        assert pool.restarts == {"stalled": 1, "out_of_memory": 1}

    async def main():
        pool = Pool(Settings(workers=1, max_memory_bytes=limit))
        pool.start()
        try:
            await asyncio.wait_for(scenario(pool), 120)
        finally:
            await pool.close()

    asyncio.run(main())


@pytest.mark.parametrize("seed", range(5))
def test_busy_queues_get_equal_time_and_keep_their_order(seed):
    rng, queue, had, taken = random.Random(seed), FairQueue(), Counter(), Counter()
    costs = {name: rng.uniform(0.01, 0.5) for name in "abc"}
    for name in costs:
        for index in range(3000):
            queue.add(name, (name, index))
    for _ in range(2000):
        name, index = queue.take()
        assert index == taken[name]
        queue.charge(name, costs[name])
        taken[name] += 1
        had[name] += costs[name]
        assert max(had.values()) - min(had[each] for each in costs) < 0.55


def test_one_very_long_call_does_not_stop_its_queue_for_as_long_again():
    queue, order = FairQueue(), []
    for name in ["long"] * 2 + ["flood"] * 500:
        queue.add(name, name)
    while queue:
        order.append(name := queue.take())
        queue.charge(name, 30 if name == "long" else 0.1)
    assert order[:10].count("long") == 2


def test_callers_that_come_and_go_do_not_starve_a_long_queue():
    queue, order = FairQueue(), []
    for name in ["long"] * 50 + ["a", "b"]:
        queue.add(name, name)
    for _ in range(60):
        order.append(name := queue.take())
        queue.charge(name, 1.0)
        if name != "long":
            queue.add(name, name)
    assert Counter(order) == {"long": 20, "a": 20, "b": 20}


@pytest.mark.parametrize("seed", range(5))
def test_admission_gives_back_all_that_it_charged(seed):
    rng, tickets = random.Random(seed), []
    admission = Admission(8, 20 * MIB, 99 * MIB, Budget(2**50, 1))
    for _ in range(500):
        size, model = int(2 ** rng.uniform(10, 26)), rng.choice("ab")
        try:
            if not tickets or rng.random() < 0.3:
                tickets.append(admission.admit(size, model))
            ticket = rng.choice(tickets[-10:])
            ticket.withdraw = rng.choice([None, lambda error: None])
            rng.choice([ticket.grow_to, ticket.hold_answer, lambda _, t=ticket: t.release()])(size)
        except Overloaded:
            pass
        assert 0 <= admission.requests <= 8
    for ticket in tickets:
        ticket.release()
    assert (admission.requests, admission.memory.in_flight, admission.tickets) == (0, 0, {})
    assert [(size_class.held, size_class.unsent) for size_class in admission.size_classes] == [
        (0, 0)
    ] * 2
