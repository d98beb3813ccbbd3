"""Runs on the emulated core, without opserve: replaces a pickle of jobs by LiteRT's results."""

import pickle
import sys
from pathlib import Path

from tests.support.litert import OPTIMIZED, XNNPACK, run_litert

if __name__ == "__main__":
    path = Path(sys.argv[1])
    results = {
        (is_delegated, kind): [
            run_litert(*layer, XNNPACK if is_delegated else OPTIMIZED)[0] for layer in layers
        ]
        for (is_delegated, kind), layers in pickle.loads(path.read_bytes()).items()
    }
    path.write_bytes(pickle.dumps(results))
