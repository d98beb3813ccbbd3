"""What a command's TARGET names."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import core_ops
from core_ops.errors import NotFound
from core_ops.model import Operand
from core_ops.model.graph import no_such_signature
from core_ops.wire.arguments import graph_json
from service.cli._messages import naming
from service.cli._steps import Call
from service.client import Client
from service.client.arguments import declared_inputs, graph_inputs, of_signature

MODEL_PREFIX = "model:"  # chooses a served model over an operation of the same name


def is_graph(target: str) -> bool:
    return Path(target).suffix.lower() == ".json"


def is_file(target: str) -> bool:
    path = Path(target)
    if not path.suffix or path.is_file():
        return bool(path.suffix)
    from core_ops import formats

    return any(path.suffix.lower() == format.suffix for format in formats.catalogue().values())


def is_operation(target: str, client: Client | None) -> bool:
    """A name is an operation's if there is one so called, and otherwise a served model's."""
    if is_file(target) or (client and target.startswith(MODEL_PREFIX)):
        return False
    if client is None:
        from core_ops import ops

        try:
            ops.find(target)
        except NotFound as error:
            cause = error.detail.partition("; ")[0]
            raise NotFound(f"{cause}; for a model, give its file, or its name and --url") from None
        return True
    try:
        client.operation(target)
    except NotFound as no_operation:
        try:
            client.model(target)
        except NotFound as no_model:
            raise NotFound(f"{no_operation}, and {no_model}") from None
        return False
    return True


def is_served(name: str, client: Client) -> bool:
    try:
        client.model(name)
    except NotFound:
        return False
    return True


def served_name(target: str) -> str:
    """A server calls NAME.tflite and NAME/VERSION/model.tflite NAME, and so for every format."""
    if not is_file(target):
        return target.removeprefix(MODEL_PREFIX)
    path = Path(target).absolute()
    is_version = path.stem == "model" and path.parent.name.isdigit()
    return path.parents[1].name if is_version else path.stem


def read_graph(target: str) -> tuple[Mapping[str, Any], dict[str, Operand]]:
    """A graph's JSON, and its inputs' metadata by name."""
    with naming(target):
        raw = graph_json(target)
        return raw, graph_inputs(raw)


def load_model(
    target: str, arithmetic: str | None, signature: str | None = None
) -> "core_ops.Model":
    with naming(target):
        if is_graph(target) and signature is None:
            return core_ops.compile(target, arithmetic=arithmetic)
        return core_ops.load(target, arithmetic=arithmetic, signature=signature)


class OpenModel(NamedTuple):
    """A model or a graph, in this process or on a server."""

    inputs: dict[str, Operand]
    run: Callable[[Call], dict[str, Operand]]
    step: Callable[[Call], dict[str, Operand]]  # goes on from the state of the step before
    has_state: bool
    metadata: dict[str, Any]


def open_model(
    target: str, client: Client | None, arithmetic: str | None, signature: str | None
) -> OpenModel:
    if client is None:
        model = load_model(target, arithmetic, signature)
        step = model.session().run
        return OpenModel(model.inputs, model.run, step, bool(model.state), model.metadata)
    if not is_graph(target):
        return _open_served(served_name(target), client, arithmetic, signature)
    if signature is not None:
        raise no_such_signature(signature, ())
    graph, declared = read_graph(target)
    run = partial(client.run_graph, graph, arithmetic=arithmetic)
    return OpenModel(declared, run, run, False, {})


def _open_served(
    name: str, client: Client, arithmetic: str | None, signature: str | None
) -> OpenModel:
    description = client.model(name)
    chosen = of_signature(description, signature)
    state: dict[str, Operand] = {}

    def step(call: Call) -> dict[str, Operand]:
        nonlocal state
        outputs, state = client.step_model(
            name, call, state, arithmetic=arithmetic, signature=signature
        )
        return outputs

    run = partial(client.run_model, name, arithmetic=arithmetic, signature=signature)
    has_state = bool(description.get("state"))
    return OpenModel(declared_inputs(chosen), run, step, has_state, chosen.get("metadata", {}))
