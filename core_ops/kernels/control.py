"""The test that ends a loop."""

import numpy as np

from core_ops.kernels.jit import In1, kernel


@kernel
def is_false(truth: In1[np.uint8]) -> bool:
    return bool(truth[0] == 0)
