"""Runs mutations of the conformance cases with bounds checking on. Only a refusal may stop one.

python -m tests.fuzz.cases [--count 200000] [--start 0] [OP...]
"""

import argparse
import faulthandler
import os
import random
import sys
import traceback
import warnings
from collections import Counter, defaultdict

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # before Numba is imported

import numpy as np

from core_ops import OpserveError, profiles, wire
from core_ops.blocks.steps import run_now
from core_ops.kernels.jit import In1, Out1, clock, kernel
from core_ops.kernels.vector import load, load_upto, store
from core_ops.model.limits import Limits, limited
from tests.conformance.in_process import execute
from tests.fuzz.mutations import Mutator
from tests.support.shared import CONFORMANCE, runner

LIMITS = Limits(max_bytes=2**24, loop_seconds=0.02)
SLOW_SECONDS, HANG_SECONDS = 10, 180


@kernel
def overreach(x: In1[np.float32], way: int, out: Out1[np.float32]) -> None:
    if way == 0:
        out[0] = x[x.size]
    elif way == 1:
        store(out, 0, load(x, 1, 4))
    elif way == 2:
        store(out, 0, load_upto(x, 2, 3, 4))
    else:
        store(out, -1, load(x, 0, 4))


def prove_that_bounds_are_checked():
    spacious = np.zeros(64, np.float32)
    for way in range(4):
        try:
            run_now([overreach.on(spacious[8:12], way, spacious[16:20])])
        except IndexError:
            continue
        sys.exit(f"bounds are not checked: overreach {way} went unnoticed")


def attempt(case, rng):
    as_single = runner().is_single(case) and rng.random() < 0.3
    mutated = Mutator(case, rng).mutated()
    arithmetic = rng.choice([profiles.named("nnapi"), *profiles.catalogue().values()])
    try:
        outputs, _ = execute(mutated, as_single, arithmetic)
    except OpserveError as refusal:
        return type(refusal).__name__
    for output in outputs.values():
        b"".join(wire.encode_chunks(output))
    return "ran"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--count", type=int, default=200_000)
    parser.add_argument("--start", type=int, default=0, help="the first mutation's seed")
    options = parser.parse_args()
    prove_that_bounds_are_checked()
    by_op = defaultdict(list)
    paths = [CONFORMANCE / "nnapi" / f"{op}.jsonl.gz" for op in options.ops]
    for case in runner().load_cases(paths or [CONFORMANCE / "nnapi"]):
        by_op[case["ops"][0]].append(case)
    names, outcomes, faults = sorted(by_op), Counter(), set()
    warnings.simplefilter("error", RuntimeWarning)
    faulthandler.enable()
    for seed in range(options.start, options.start + options.count):
        rng = random.Random(seed)
        case = rng.choice(by_op[names[seed % len(names)]])
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        start = clock.working_time()
        try:
            with limited(LIMITS):
                outcome = attempt(case, rng)
            if clock.working_time() - start > SLOW_SECONDS:
                raise TimeoutError(f"it took over {SLOW_SECONDS} s")
        except Exception as error:
            outcome, frames = "FAULT", traceback.extract_tb(error.__traceback__)
            place = case["ops"][0], frames[-1].filename, frames[-1].lineno
            if place not in faults:
                faults.add(place)
                print(f"--start {seed} --count 1: {case['name']}: {error!r}")
                print(*traceback.format_list(frames[-2:]), sep="", flush=True)
        outcomes[outcome] += 1
    faulthandler.cancel_dump_traceback_later()
    print(", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
    return int(bool(faults) or not outcomes["ran"])


if __name__ == "__main__":
    sys.exit(main())
