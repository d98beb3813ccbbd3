"""Running stages over several generator processes, with live progress."""

import multiprocessing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from core_ops.errors import Unavailable
from service.loadtest import generator
from service.loadtest.generator import LoadSettings, Stage, Tally
from service.loadtest.report import Result, summarize

_LOG_EVERY = 5  # seconds between lines, where progress cannot be redrawn


def run(settings: LoadSettings, stages: Sequence[Stage], processes: int) -> Iterator[Result]:
    with _generators(settings, processes) as pipes:
        for stage in stages:
            for pipe in pipes:
                pipe.send(stage)
            yield summarize(stage, _watch(pipes, settings, stage), settings.duration)


@contextmanager
def _generators(settings: LoadSettings, count: int) -> Iterator[list[Connection]]:
    context = multiprocessing.get_context("spawn")
    pipes, processes = [], []
    try:
        for index in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=generator.serve, args=(theirs, index, count))
            process.start()
            theirs.close()
            pipes.append(ours)
            processes.append(process)
        for pipe in pipes:
            pipe.send(settings)
        list(_tallies(pipes))  # until all are ready, so that they start together
        yield pipes
    finally:
        for process in processes:
            process.terminate()
            process.join()


def _tallies(pipes: Sequence[Connection]) -> Iterator[Tally]:
    busy = list(pipes)
    while busy:
        ready = wait(busy)
        for pipe in [pipe for pipe in busy if pipe in ready]:
            try:
                tally = pipe.recv()
            except (EOFError, ConnectionError):
                raise Unavailable("a generator process died; was it out of memory?") from None
            if tally is None:
                busy.remove(pipe)
            else:
                yield tally


def _watch(pipes: Sequence[Connection], settings: LoadSettings, stage: Stage) -> Tally:
    console, total, logged = Console(stderr=True, highlight=False), Tally(), 0.0
    columns = TextColumn(str(stage)), BarColumn(), TextColumn("{task.description}")
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task("warming up", total=settings.duration)
        for tally in _tallies(pipes):
            total.add(tally)
            rate = len(total.latencies) / max(total.seconds, 0.001)
            state = f"{total.seconds:.0f} s, {rate:,.0f} req/s, {total.errors.total():,} errors"
            progress.update(task, completed=total.seconds, description=state)
            if not console.is_terminal and total.seconds >= logged + _LOG_EVERY:
                console.print(f"{stage}: {state}")
                logged = total.seconds
    return total
