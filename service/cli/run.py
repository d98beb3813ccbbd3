"""`opserve run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from core_ops import profiles
from service.cli._messages import naming
from service.cli._options import ArithmeticName, PhotoRange, SignatureName, Steps, Threads

if TYPE_CHECKING:
    from core_ops.model import Operand
    from service.cli._targets import OpenModel
    from service.client import Client

CONTEXT = {"ignore_unknown_options": True}  # so that -1 is an input


def command(
    target: Annotated[
        str,
        Argument(help="An operation, a graph .json, a model's file, or a served model's name."),
    ],
    inputs: Annotated[
        list[str] | None,
        Argument(
            help="Each is [NAME=]SOURCE[,OPTION=VALUE]... A source is a .npy, .npz, .bin, .raw or"
            " photo file, or a literal such as 7, 0.5, true, null or [1,2]. The options are type,"
            " shape, scale, zero_point, channel_scales, channel_dim and range.",
        ),
    ] = None,
    output: Annotated[
        list[Path] | None,
        Option("--output", "-o", help="A .npz or .json file, or a .npy or .bin for each output."),
    ] = None,
    output_type: Annotated[
        list[str] | None,
        Option(help="TYPE[,scale=S][,zero_point=Z], for each output of an operation."),
    ] = None,
    arithmetic: ArithmeticName = None,
    photo_range: PhotoRange = None,
    labels: Annotated[
        Path | None,
        Option(help="A file with a label on each line. By default, those packed in the model."),
    ] = None,
    top: Annotated[int, Option(min=1, help="How many classes to print.")] = 5,
    url: Annotated[
        str | None, Option(help="Run on this server, with the key in OPSERVE_API_KEY if set.")
    ] = None,
    signature: SignatureName = None,
    steps: Steps = False,
    threads: Threads = 1,
) -> None:
    """Run an operation, a graph or a model on files."""
    from contextlib import nullcontext

    from core_ops.errors import Invalid
    from core_ops.model.limits import Limits, limited
    from service.cli import _inputs, _outputs, _targets
    from service.client import Client
    from service.protocol.readings import MOST_ROWS, read

    if url and threads > 1:
        raise Invalid("--threads is for a run in this process; a server has its own --threads")
    _outputs.check_paths(output or ())
    names = _outputs.read_labels(labels) if labels else []
    texts, metadata = inputs or [], {}
    given: list[Operand] = []
    with Client(url) if url else nullcontext() as client, limited(Limits(threads=threads)):
        if _targets.is_operation(target, client):
            if signature is not None or steps:
                raise Invalid("--signature and --steps are for models")
            arguments = _inputs.operation_inputs(texts, photo_range)
            results = _run_operation(client, target, arguments, output_type or [], arithmetic)
        elif output_type:
            raise Invalid("--output-type is for operations; a model declares its own outputs")
        else:
            model = _targets.open_model(target, client, arithmetic, signature)
            given, results = _run_model(model, texts, photo_range, steps)
            metadata = model.metadata
    _outputs.write(output or (), results)
    _outputs.show(results, values=not output and not labels)
    readings = read(results, metadata, given, names, top, sys.maxsize if labels else MOST_ROWS)
    _outputs.show_readings(readings, results, top)
    for warning in readings.warnings:
        if labels:
            raise Invalid(f"{labels}: {warning}")
        print(f"opserve: {warning}; they were left out", file=sys.stderr)


def _run_operation(
    client: "Client | None",
    op: str,
    arguments: list[object] | dict[str, object],
    output_types: list[str],
    arithmetic: str | None,
) -> dict[str, "Operand"]:
    import core_ops
    from service.cli import _specs

    with naming("--output-type"):
        declared = [_specs.output_metadata(text) for text in output_types] or None
    run = client.run if client else core_ops.run
    try:
        results = run(
            op, arguments, declared, arithmetic=arithmetic or profiles.default_for("json").name
        )
    except core_ops.Invalid as error:
        error.detail = error.detail.replace("in `outputs`", "with --output-type")
        raise
    return {f"output_{index}": operand for index, operand in enumerate(results)}


def _run_model(
    model: "OpenModel", texts: list[str], photo_range: str | None, has_steps: bool
) -> tuple[list["Operand"], dict[str, "Operand"]]:
    """The inputs, if there was one call, and the outputs."""
    from service.cli import _inputs, _steps

    normalization = model.metadata.get("normalization", {})
    calls = _inputs.model_calls(texts, model.inputs, photo_range, normalization, has_steps)
    if has_steps:
        return [], _steps.joined(list(map(model.step, calls)))
    if model.has_state:
        note = "the model has state, and started afresh; --steps runs a sequence"
        print(f"opserve: {note}", file=sys.stderr)
    return [x for x in calls[0].values() if x is not None], model.run(calls[0])
