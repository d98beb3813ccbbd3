"""`opserve compare`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from service.cli._options import SignatureName, Threads

FAULTY, INCONCLUSIVE = 1, 3  # exit statuses


def command(
    model: Annotated[Path, Argument(help="A model's file, in any format.")],
    dump: Annotated[
        Path,
        Argument(
            help="A .npz file, or a folder of .npy, .bin or .raw files: the model's inputs and the"
            " device's tensors, each named by its index or name."
        ),
    ],
    as_json: Annotated[bool, Option("--json", help="Print the report as one JSON object.")] = False,
    html: Annotated[Path | None, Option(help="Also write the report as one HTML file.")] = None,
    reproduce: Annotated[
        Path | None,
        Option(help="A folder in which to save each faulty layer with its inputs, as a request."),
    ] = None,
    precision: Annotated[
        str | None,
        Option(help="float32, float16 or bfloat16: the device's floats. By default, as they look."),
    ] = None,
    layout: Annotated[
        str | None, Option(help="nhwc or nchw, where a file cannot say. By default, what fits.")
    ] = None,
    signature: SignatureName = None,
    strict: Annotated[
        bool,
        Option("--strict", help="Exit with 3 if the dump shows too little to rule out a fault."),
    ] = False,
    threads: Threads = 1,
) -> None:
    """Find the layers that a device got wrong.

    The exit status is 0 without a fault, 1 with one, and 2 if the files cannot be used.
    """
    from core_ops import trace
    from core_ops.model.limits import on_threads
    from service.cli import _comparison
    from service.cli._messages import naming

    with naming(model):
        network = trace.Network.read(model.read_bytes(), model.parent, signature)
    with naming(dump), _progress_bar() as progress:
        files = trace.files_at(dump)
        report = on_threads(threads, trace.compare, network, files, progress, precision, layout)
    if html:
        from service.web import report_html

        html.write_text(report_html(report, model.name, dump.name), encoding="utf-8")
    saved: dict[int, Path] = {}
    for position in [fault["operation"] for fault in report["faults"]]:
        if reproduce:
            reproduce.mkdir(parents=True, exist_ok=True)
            request = trace.reproduce(
                network, files, position, report["baseline"], precision, layout
            )
            saved[position] = reproduce / f"operation-{position}.json"
            saved[position].write_text(json.dumps(request))
    print(json.dumps(report) if as_json else _comparison.as_text(report, saved))
    if report["faults"]:
        raise Exit(FAULTY)
    if strict and report["conclusion"] == "inconclusive":
        raise Exit(INCONCLUSIVE)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], Any] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Comparing layers", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
