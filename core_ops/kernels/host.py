"""What the operating system knows of this CPU, and LLVM does not."""

import numba
from numba.core.codegen import get_host_cpu_features
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]


def declare_features() -> None:
    """LLVM never lists Arm's dot product, so Numba is told of it. NumPy has asked the system.

    Numba reads this once, when it first meets a function. If that was earlier, or if the user names
    a CPU, nothing changes, and kernels multiply without the instruction.
    """
    is_chosen = numba.config.CPU_NAME is not None or numba.config.CPU_FEATURES is not None
    if __cpu_features__.get("ASIMDDP") and not is_chosen:
        numba.config.CPU_FEATURES = f"{get_host_cpu_features()},+dotprod".lstrip(",")
