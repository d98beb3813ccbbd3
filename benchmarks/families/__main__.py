"""Every family of operations beside the faster of NumPy and ONNX Runtime, on one thread.

python -m benchmarks.families [FAMILY...]
"""

import pkgutil
import sys
from importlib import import_module

from threadpoolctl import threadpool_limits

from benchmarks import families
from benchmarks.timing import best_times, geometric_mean, machine, print_table


def main(chosen):
    names = [m.name for m in pkgutil.iter_modules(families.__path__) if m.name[0] != "_"]
    rows, ratios = [], []
    for family in chosen or names:
        for label, contestants in import_module(f"benchmarks.families.{family}").jobs():
            with threadpool_limits(1):
                times = best_times(contestants, rounds=9)
            ours = times.pop("opserve")
            peer = min(times, key=times.get)
            ratios.append(times[peer] / ours)
            figures = f"{ours * 1e6:,.0f}", f"{times[peer] * 1e6:,.0f} ({peer})"
            rows.append([label, *figures, f"{ratios[-1]:.2f}x"])
    print(machine(), end="\n\n")
    print_table(["Job", "opserve, µs", "Faster peer, µs", "Ratio"], rows)
    print(f"Geometric mean {geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x")


main(sys.argv[1:])
