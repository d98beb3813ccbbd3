"""The largest error of EXP, LOG and SIN over all 2**32 float32 inputs. It takes some minutes.

python -m benchmarks.accuracy
"""

import numpy as np

import core_ops
from benchmarks.timing import machine, print_table

CHUNK = 2**18


@np.errstate(all="ignore")
def worst(op, reference):
    """The error in ULP against float64, its input, and the most float32 values between a result
    and the correctly rounded one."""
    largest, where, steps = 0.0, 0.0, 0
    offsets = np.arange(CHUNK, dtype=np.uint32)
    for start in range(0, 2**32, CHUNK):
        x = (offsets + np.uint32(start)).view(np.float32)
        got, exact = np.asarray(core_ops.run(op, [x])[0]), reference(x, dtype=np.float64)
        rounded = exact.astype(np.float32)
        # A correctly rounded result is within half an ULP, so only the others can be the worst.
        differ = np.flatnonzero((got != rounded) & ~(np.isnan(got) & np.isnan(rounded)))
        if differ.size:
            x, got, exact, rounded = x[differ], got[differ], exact[differ], rounded[differ]
            assert np.isfinite(got).all() and np.isfinite(rounded).all(), (op, x[0])
            errors = np.abs(got - exact) / 2.0 ** np.maximum(np.frexp(exact)[1] - 24, -149)
            largest, where = max((largest, where), (errors.max(), x[errors.argmax()]))
            steps = max(steps, np.abs(got.view(np.int32) - rounded.view(np.int32)).max())
    return [op, f"{largest:.2f}", str(np.float32(where)), steps]


if __name__ == "__main__":
    print(machine(), end="\n\n")
    rows = [worst("EXP", np.exp), worst("LOG", np.log), worst("SIN", np.sin)]
    print_table(["Operation", "Largest error, ULP", "At", "Values from correctly rounded"], rows)
