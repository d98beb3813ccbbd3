"""The 8-bit layers' tests on a target that multiplies signed bytes, as Arm's `sdot` does:

python -m tests.kernels.signed_dot

No x86 CPU has such an instruction, so the portable form stands in for it.
"""

import os
import sys
import tempfile
from dataclasses import replace

import numpy as np
import pytest

LAYERS = "test_equals_the_oracle and QUANT8 and (CONV_2D or FULLY_CONNECTED or BATCH_MATMUL)"

if __name__ == "__main__":
    # The cache tells kernels apart by CPU and source, so it would take these for the usual ones.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPSERVE_CACHE_DIR"] = folder
        from core_ops.kernels.vector import targets

        assert "core_ops.kernels.vector.dot" not in sys.modules, "it has read the target already"
        others = {job: x for job, x in targets.TARGET.instructions.items() if job != "dot fours"}
        targets.TARGET = replace(targets.TARGET, dot_input=np.int8, instructions=others)
        sys.exit(pytest.main(["-q", "tests/operations/test_every_row.py", "-k", LAYERS]))
