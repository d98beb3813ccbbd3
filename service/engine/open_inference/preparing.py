"""What a worker does with a model's configuration before the model takes traffic."""

import math

import numpy as np

from core_ops.errors import Invalid, OpserveError, quote
from core_ops.model import UNKNOWN, Operand
from core_ops.model.limits import check_bytes
from core_ops.wire.encoding import Json
from service.engine.open_inference import batching
from service.protocol.open_inference import inference, sequences
from service.protocol.open_inference.config import SuppliedTensor, Warmup, ignored
from service.protocol.open_inference.datatypes import DATATYPE_OF
from service.protocol.open_inference.interface import Interface, dimensions

_SOME_SIZE = 16  # of an axis that nothing else gives a size


def prepare(interface: Interface) -> Json:
    """Warms the model up, and adds to the warnings. Returns what its description says of it."""
    config, is_batched = interface.config, False
    for warmup in config.warmups:
        try:
            _warm_up(interface, warmup)
        except OpserveError as error:
            interface.warnings.append(ignored("model_warmup", f"{quote(warmup.name)}: {error}"))
    if config.dynamic_batching and interface.max_batch_size:
        cause = batching.apart_because(interface, _usual_row(interface))
        interface.warnings += [ignored("dynamic_batching", cause)] if cause else []
        is_batched = not cause
    return {
        "max_batch_size": interface.max_batch_size,
        "dynamic_batching": is_batched,
        "warnings": interface.warnings,
        "hidden_inputs": interface.hidden_inputs,
        "hidden_outputs": interface.hidden_outputs,
        "inputs": {name: list(override.dims) for name, override in interface.inputs.items()},
        "outputs": {name: list(override.dims) for name, override in interface.outputs.items()},
    }


def _warm_up(interface: Interface, warmup: Warmup) -> None:
    declared, inputs = interface.program.graph.declared_inputs, []
    batch = [warmup.rows] if interface.config.max_batch_size else []
    for name, tensor in warmup.inputs.items():
        if name not in declared:
            raise Invalid(f"the model has no input {quote(name)}")
        datatype = tensor.datatype or DATATYPE_OF[declared[name].type].name
        data = _warm_up_data(tensor, declared[name], math.prod(batch))
        shape = [*batch, *tensor.dims]
        inputs.append({"name": name, "datatype": datatype, "shape": shape, "data": data})
    given = sequences.supplied(
        interface, sequences.Position(1, True, True), sequences.CarriedState({}, {})
    )
    inputs = [x for x in inputs if x["name"] not in given]
    inference.Call(interface, inference.parse_request({"inputs": inputs}), given).run()


def _warm_up_data(tensor: SuppliedTensor, like: Operand, rows: int) -> bytes:
    dtype, count = like.type.storage.element, abs(math.prod(tensor.dims))
    given = len(tensor.data) if isinstance(tensor.data, bytes) else 0
    check_bytes(rows * max(8 * count, given), "its inputs")
    if isinstance(tensor.data, bytes):
        return tensor.data * rows
    if tensor.data == "zero":
        return np.zeros(count, dtype).tobytes() * rows
    # Below 2, so that it is also a valid index or mask.
    return (2 * np.random.default_rng(0).random(count)).astype(dtype).tobytes() * rows


def _usual_row(interface: Interface) -> list[Operand]:
    row = []
    for name, x in interface.program.graph.declared_inputs.items():
        override = interface.inputs.get(name)
        dims = (override.reshape or override.dims) if override else dimensions(x)
        if x.shape is not UNKNOWN:
            dims = tuple(map(max, dims, dimensions(x)))
        sizes = (_SOME_SIZE if size < 0 else size for size in dims[1:])
        row.append(x.shaped((1, *sizes)) if override or x.shape is not UNKNOWN else x)
    return row
