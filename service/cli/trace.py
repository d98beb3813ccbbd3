"""`opserve trace`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from service.cli._options import ArithmeticName, PhotoRange

CONTEXT = {"ignore_unknown_options": True}  # so that -1 is an input


def command(
    model: Annotated[Path, Argument(help="A model's file, in any format.")],
    inputs: Annotated[list[str], Argument(help="Each is [NAME=]SOURCE, as for `opserve run`.")],
    output: Annotated[
        Path, Option("--output", "-o", help="A .npz file, or a folder for raw files.")
    ],
    tensor: Annotated[
        list[str] | None,
        Option("--tensor", "-t", help="A tensor to keep, by name or index. By default, all."),
    ] = None,
    arithmetic: ArithmeticName = None,
    photo_range: PhotoRange = None,
) -> None:
    """Run a model and save its intermediate tensors."""
    from core_ops.trace import Network, trace
    from service.cli._inputs import model_inputs, naming

    with naming(model):
        network = Network.read(model.read_bytes(), model.parent)
    declared = network.graph.declared_inputs
    result, _ = trace(
        network, model_inputs(inputs, declared, photo_range), tensor or None, arithmetic, {}
    )
    result.save(output)
    count = f"{len(result)} tensor{'s' * (len(result) != 1)}"
    print(f"{output}: {count}, under {result.arithmetic}")
