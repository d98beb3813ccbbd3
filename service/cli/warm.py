"""`opserve warm`."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from service.settings import variable


def command(
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes. By default, one for each usable CPU.")
    ] = None,
    cache_dir: Annotated[
        Path | None, typer.Option(envvar=variable("cache_dir"), help="The cache to fill.")
    ] = None,
    only: Annotated[str, typer.Option(help="Only the kernels whose names contain this.")] = "",
) -> None:
    """Compile every kernel for this CPU, so that no request waits for the compiler."""
    if cache_dir:
        os.environ[variable("cache_dir")] = str(cache_dir)
    from rich.console import Console
    from rich.progress import track

    from service.engine import host, warming

    started, folder = time.monotonic(), warming.writable_cache()
    signatures = warming.signatures(only)
    compiled = warming.compile_all(signatures, workers or host.usable_cpus())
    if sys.stderr.isatty():
        compiled = track(compiled, "Compiling", len(signatures), console=Console(stderr=True))
    count = sum(1 for _ in compiled)
    print(f"{count} kernel signatures are ready in {folder} ({time.monotonic() - started:.0f} s)")
