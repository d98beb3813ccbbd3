"""`opserve trace`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from service.cli._options import ArithmeticName, PhotoRange, SignatureName, Steps, Threads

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
    signature: SignatureName = None,
    steps: Steps = False,
    threads: Threads = 1,
) -> None:
    """Run a model and save its intermediate tensors."""
    from core_ops.formats.description import metadata
    from core_ops.model.limits import on_threads
    from core_ops.runtime.state import State
    from core_ops.trace import Network, trace
    from service.cli._inputs import model_calls
    from service.cli._messages import naming

    with naming(model):
        network = Network.read(model.read_bytes(), model.parent, signature)
    graph = network.program.graph
    normalization = metadata(graph)["normalization"]
    calls = model_calls(inputs, graph.declared_inputs, photo_range, normalization, steps)
    state: State = {}
    for step, call in enumerate(calls):
        result, state = on_threads(threads, trace, network, call, tensor or None, arithmetic, state)
        target = _for_step(output, step, len(calls)) if steps else output
        result.save(target)
        count = f"{len(result)} tensor{'s' * (len(result) != 1)}"
        print(f"{target}: {count}, under {result.arithmetic}")


def _for_step(output: Path, step: int, count: int) -> Path:
    number = str(step).zfill(len(str(count - 1)))
    if output.suffix.lower() == ".npz":
        return output.with_stem(f"{output.stem}-{number}")
    return output / number
