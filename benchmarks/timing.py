"""Interleaved timing on one thread, and tables of the results."""

import platform
import time
from pathlib import Path
from statistics import geometric_mean

__all__ = ["best_times", "geometric_mean", "machine", "print_table"]


def best_times(contestants, rounds=15, seconds=0.004, clock=time.perf_counter):
    """The least time that each callable takes. They take turns, so a busy spell costs all alike."""
    repeats = {}
    for name, call in contestants.items():
        call()
        start = clock()
        call()
        repeats[name] = max(1, int(seconds / (clock() - start)))
    best = dict.fromkeys(contestants, float("inf"))
    for _ in range(rounds):
        for name, call in contestants.items():
            start = clock()
            for _ in range(repeats[name]):
                call()
            best[name] = min(best[name], (clock() - start) / repeats[name])
    return best


def machine():
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    names = [line.partition(": ")[2] for line in text.splitlines() if "model name" in line]
    widest = next((flag for flag in ("avx512f", "avx2", "asimd") if flag in text), "")
    return f"{names[0] if names else platform.machine()} {widest}".strip()


def print_table(header, rows):
    """As Markdown, ready for the docs."""
    for row in header, ["---"] + ["--:"] * (len(header) - 1), *rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
