"""Runs jobs here and on another CPU: python -m tests.same_bits.cpus CPU [PATTERN]

CPU is `avx2`, `four-lanes`, or an Arm core to emulate. The pattern picks jobs by their names.
"""

import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections import Counter

from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__

from tests.arm import emulator
from tests.same_bits import corpus

# Numba's names for what any x86 CPU with AVX2 can stand in for.
X86 = {
    "avx2": ("haswell", "+avx,+avx2,+fma,+f16c"),
    "four-lanes": ("generic", "+avx,+fma,+f16c"),
}


def _start(cpu, path):
    python, environment = sys.executable, dict(os.environ)
    if cpu in X86:
        environment["NUMBA_CPU_NAME"], environment["NUMBA_CPU_FEATURES"] = X86[cpu]
        paths = filter(__cpu_features__.get, __cpu_dispatch__)
        environment["NPY_DISABLE_CPU_FEATURES"] = " ".join(paths)
    elif cpu != "here":
        python = emulator.python(cpu)
    command = [python, "-m", "tests.same_bits.jobs", path]
    return subprocess.Popen(command, cwd=emulator.ROOT, env=environment, stdout=subprocess.PIPE)


def compare(jobs, cpu, report=lambda job, is_same: None):
    """The names of the jobs that differ, and then what each of the two CPUs says at the end."""
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(jobs, file)
        file.flush()
        with _start("here", file.name) as here, _start(cpu, file.name) as there:
            differing = []
            for job in jobs:
                ours, theirs = (json.loads(x.stdout.readline()) for x in (here, there))
                report(job, ours == theirs)
                differing += [job.name] * (ours != theirs)
            return differing, json.load(here.stdout), json.load(there.stdout)


def matching(pattern, *groups):
    return [job for job in corpus.jobs(*groups) if re.match(pattern, job.name)]


def main(cpu, pattern=""):
    counts = Counter()

    def report(job, is_same):
        counts[is_same] += 1
        print("same" if is_same else "DIFFERS", job.name, flush=True)

    differing, here, there = compare(matching(pattern), cpu, report)
    print(f"{here['target']} and {there['target']}: {counts[True]} same, {counts[False]} differ")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
