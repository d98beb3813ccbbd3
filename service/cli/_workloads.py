"""`opserve load`'s targets and stages, from their text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from core_ops.errors import Invalid, quote
from core_ops.model import Operand
from service.cli import _inputs, _specs, _targets
from service.cli._messages import naming
from service.client import Client
from service.loadtest import workloads
from service.loadtest.generator import Stage
from service.loadtest.open_inference import HttpModel, RemoteModel
from service.loadtest.workloads import Workload

_MULTIPLES = {"": 1, "K": 2**10, "M": 2**20}


def stages(concurrency: str | None, rate: str | None) -> list[Stage]:
    if concurrency and rate:
        raise Invalid("give --concurrency or --rate, not both")
    option, text = ("--rate", rate) if rate else ("--concurrency", concurrency or "8")
    try:
        found = [Stage(rate=float(x)) if rate else Stage(int(x)) for x in text.split(",")]
    except ValueError:
        found = []
    if not found or not all(0 < (x.rate or x.concurrency) <= 10**6 for x in found):
        raise Invalid(f"{option} is {quote(text)}; give numbers from above 0 to a million: 1,4,16")
    return found


def check_reports(json: Path | None, plot: Path | None) -> None:
    """Before the test, not after it."""
    for path in filter(None, (json, plot)):
        if not path.parent.is_dir():
            raise Invalid(f"{path}: there is no folder {path.parent}")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise Invalid(f"{plot}: end a plot's name in .png, .svg or .pdf")
    if plot and not find_spec("matplotlib"):
        raise Invalid("--plot needs Matplotlib; install opserve with its extra `plot`")


def _size(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,9})([KM]?)", text.upper())
    if not match:
        raise Invalid(f"size is {quote(text)}; give a number of elements, such as 16, 64K or 1M")
    return int(match[1]) * _MULTIPLES[match[2]]


def workload(
    client: Client,
    text: str,
    defaults: Mapping[str, str | None],
    files: Sequence[str],
    output_types: Sequence[str],
    arithmetic: str | None,
    protocol: str,
    batch_size: int | None,
) -> Workload:
    """`TARGET[,type=T][,size=N][,weight=W]`. `defaults` has the type and size of operations."""
    with naming(text):
        target, options = _specs.split_options(text, ("type", "size", "weight"))
        (weight,) = _specs.numbers(options, "weight", 1) if "weight" in options else (1.0,)
        if not 0 < weight <= 10**9:
            raise Invalid("weight must be above 0, and a billion at most")
    is_operation = protocol == "v1" and _targets.is_operation(target, client)
    with naming(target):
        if (files or not is_operation) and options.keys() & {"type", "size"}:
            raise Invalid("type and size are for an operation's example; these inputs have theirs")
        if protocol != "v1":
            found = _of_remote_model(client, target, files, protocol, batch_size)
        elif not is_operation:
            found = _of_model(client, target, files, arithmetic, batch_size)
        elif batch_size:
            raise Invalid("--batch-size is for models; an operation takes --size")
        elif files:
            outputs = [_specs.output_metadata(text) for text in output_types] or None
            inputs = _inputs.operation_inputs(files)
            found = workloads.of_call(client, target, inputs, outputs, arithmetic)
        else:
            type, size = ({**defaults, **options}[name] for name in ("type", "size"))
            found = workloads.of_example(
                client,
                target,
                _specs.tensor_type(type) if type else None,
                _size(size) if size else None,
                arithmetic,
            )
    if is_operation and _targets.is_served(target, client):
        choice = f"the operation; for the served model, give {_targets.MODEL_PREFIX}{target}"
        found = replace(found, description=f"{found.description} ({choice})")
    share = weight / len(found.probes)
    return replace(found, probes=[replace(probe, weight=share) for probe in found.probes])


def _of_model(
    client: Client,
    target: str,
    files: Sequence[str],
    arithmetic: str | None,
    batch_size: int | None,
) -> Workload:
    name = _targets.served_name(target)
    model = _targets.load_model(target, arithmetic) if _targets.is_file(target) else None
    declared = model.inputs if model else client.model_inputs(name)
    variants = _variants(declared, files, batch_size)
    if model and _targets.is_graph(target):
        return workloads.of_graph(target, target, model, variants, arithmetic)
    return workloads.of_model(client, name, model, variants, arithmetic)


def _of_remote_model(
    client: Client, target: str, files: Sequence[str], protocol: str, batch_size: int | None
) -> Workload:
    if _targets.is_file(target):
        raise Invalid(f"--protocol {protocol} takes the name of a served model, not a file")
    name = _targets.served_name(target)
    model: RemoteModel
    if protocol == "v2":
        model = HttpModel(client, name)
    elif find_spec("grpc"):
        from service.loadtest.rpc import RpcModel

        model = RpcModel(client.url, client.headers, name)
    else:
        raise Invalid("--protocol grpc needs gRPC; install opserve with its extra `grpc`")
    return workloads.of_remote_model(name, model, _variants(model.inputs(), files, batch_size))


def _variants(
    declared: Mapping[str, Operand], files: Sequence[str], batch_size: int | None
) -> list[workloads.Named]:
    if files:
        return [_inputs.model_inputs(files, declared)]
    return workloads.random_inputs(declared, batch_size)
