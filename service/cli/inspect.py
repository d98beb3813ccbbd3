"""`opserve inspect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from core_ops.errors import Invalid
from service.cli._options import SignatureName


def command(
    model: Annotated[
        Path, typer.Argument(help="A model's file, in any format, or a folder of models.")
    ],
    level: Annotated[
        int | None, typer.Option(min=1, max=8, help="List what blocks this NNAPI feature level.")
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Time each operator.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    signature: SignatureName = None,
) -> None:
    """Describe a model: its operators, types, scales, feature levels, state and signatures.

    For a folder, say what `opserve serve --models` would serve from it.
    """
    from core_ops import formats
    from service.cli import _inspection

    if model.is_dir():
        from service.cli import _repository

        if level or profile or signature:
            raise Invalid("--level, --profile and --signature are for one model's file")
        _repository.show(model, as_json)
        return
    report = formats.inspect(model.read_bytes(), level, profile, model.parent, signature)
    print(json.dumps(report, indent=1) if as_json else _inspection.as_text(report))
    if report["unsupported"]:
        raise Invalid("the model cannot run: " + "; ".join(report["unsupported"]))
