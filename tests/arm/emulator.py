"""Python for 64-bit Arm under qemu-user, with this project's dependencies and LiteRT.

The recipe in OPSERVE_SHARED builds it on first use, in OPSERVE_ARM (by default inside the virtual
environment). That needs Debian's qemu-user.
"""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from filelock import FileLock

from tests.support.shared import SHARED

ROOT = Path(__file__).parents[2]
FOLDER = Path(os.environ.get("OPSERVE_ARM", Path(sys.prefix, "arm")))


@cache
def _build():
    with FileLock(f"{FOLDER}.lock"):
        # The recipe writes `max` last.
        if not all((FOLDER / name).exists() for name in ("site/onnx", "max/python")):
            path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
            command = ["sh", SHARED / "arm/recipe.sh", FOLDER, f"{ROOT}[onnx]", "pytest"]
            subprocess.run(command, env=os.environ | {"PATH": path}, check=True)


def python(core):
    """The interpreter for `cortex-a53`, `cortex-a72`, `neoverse-n1` or `max`."""
    _build()
    return FOLDER / core / "python"


def run_module(interpreter, module, *arguments):
    """What the module prints. It runs in the project's folder, so it imports this source."""
    command = [interpreter, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, text=True).stdout
