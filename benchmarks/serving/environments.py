"""A virtual environment for each peer, outside the repository, made on first use."""

import os
import subprocess
import sys
from pathlib import Path

import platformdirs

HOME = Path(os.environ.get("OPSERVE_PEERS_DIR") or platformdirs.user_cache_dir("opserve-peers"))
LITERT = "ai-edge-litert>=2.4,<2.5"
REQUIREMENTS = {
    # MLServer's workers crash at start on a later uvloop.
    "mlserver": ["mlserver==1.7.1", "uvloop<0.22", "httptools", LITERT],
    # This wheel holds the Triton server. With NumPy 2 its Python backend's outputs are broken.
    "triton": ["nvidia-pytriton==0.7.0", "numpy<2", LITERT],
    "kserve": ["kserve==0.21.0"],
    # The wheel needs glibc 2.38. It is fetched even so, to be run with another system's libraries.
    "perf_analyzer": ["perf-analyzer==2.60.0", "--no-deps", "--platform=manylinux_2_38_x86_64"],
}


def environment(name):
    """The folder of the peer's environment."""
    folder, wanted = HOME / name, "\n".join(REQUIREMENTS[name])
    receipt = folder / "installed.txt"
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"installing {name} into {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = folder / "bin/pip", "install", "--quiet", *REQUIREMENTS[name]
        if any(word.startswith("--platform") for word in REQUIREMENTS[name]):
            install += "--target", site_packages(folder)
        subprocess.run(install, check=True)
        receipt.write_text(wanted)
    return folder


def site_packages(folder):
    return next(folder.glob("lib/python3*/site-packages"))
