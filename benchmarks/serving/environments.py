"""A virtual environment for each peer, outside the repository, made on first use.

`locks/NAME.txt` pins all of it. To move on, edit `NAME.in`, and in that folder run
`uv pip compile --no-header --no-annotate --python-version 3.11 NAME.in -o NAME.txt`.
"""

import os
import subprocess
import sys
from pathlib import Path

import platformdirs

HOME = Path(os.environ.get("OPSERVE_PEERS_DIR") or platformdirs.user_cache_dir("opserve-peers"))
LOCKS = Path(__file__).with_name("locks")
# The wheel needs glibc 2.38. It is fetched even so, to be run with another system's libraries.
PLATFORMS = {"perf_analyzer": "manylinux_2_38_x86_64"}


def environment(name):
    """The folder of the peer's environment."""
    folder, lock = HOME / name, LOCKS / f"{name}.txt"
    wanted = lock.read_text()
    receipt = folder / "installed.txt"
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"installing {name} into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = folder / "bin/pip", "install", "--quiet", "--no-deps", "--requirement", lock
        if name in PLATFORMS:
            install += "--platform", PLATFORMS[name], "--target", site_packages(folder)
        subprocess.run(install, check=True)
        receipt.write_text(wanted)
    return folder


def site_packages(folder):
    return next(folder.glob("lib/python3*/site-packages"))
