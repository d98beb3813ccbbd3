"""Running the tools."""

import os
import shutil
import subprocess
from pathlib import Path

import platformdirs

ROOT = Path(__file__).parents[2]
WORK = Path(os.environ.get("OPSERVE_VERIFY_DIR") or platformdirs.user_cache_dir("opserve-verify"))


class Failed(Exception):
    pass


def require(condition, cause):
    if not condition:
        raise Failed(cause)


def tool(name):
    path = shutil.which(str(name))
    require(path, f"{name} is not on PATH; docs/deploying.md says where to get it")
    return path


def run(name, *arguments, **options):
    """A command's standard output."""
    command = [tool(name), *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    output = (done.stdout + done.stderr)[-4000:]
    require(done.returncode == 0, f"{' '.join(command)} exited {done.returncode}:\n{output}")
    return done.stdout.strip()
