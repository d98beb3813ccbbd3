"""The jobs of stored models, and the models that this worker holds."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from core_ops import formats
from core_ops.errors import Invalid, OpserveError, Unavailable
from core_ops.model import UNKNOWN, Graph, Operand, OperandType, Shape
from core_ops.model.limits import LIMITS, RESERVE, limited
from core_ops.runtime.mapping import MappedFile
from core_ops.runtime.plan import Plan
from core_ops.runtime.program import Program, by_name
from core_ops.runtime.weights import WeightStore
from core_ops.wire import parse_inputs
from core_ops.wire.encoding import Json, metadata_to_json
from service.engine import host
from service.engine.jobs.operations import answer, parse_arithmetic, parse_request
from service.engine.pool.job import Chunks, JobResult
from service.engine.snapshots import Snapshot
from service.protocol.requests import ModelRequest, Wire
from service.settings import MIB

_LARGEST_REHEARSAL = 16 * MIB
_WEIGHTS_PER_BYTE = 4  # of the file: room to widen float16 weights, and to pack them
_programs: dict[int, Program] = {}


def held(key: int) -> Program:
    """The model that `load_model` keeps under a `ModelVersion.key`."""
    if key not in _programs:
        raise Unavailable("the model is no longer loaded")
    return _programs[key]


def load_model(body: memoryview, key: int, snapshot: Snapshot | None) -> JobResult[Chunks]:
    """Check, compile and keep a model. The answer's `info` describes it.

    The body is its file only if there was no room on disk for a snapshot.
    """
    file = _mapped(snapshot) if snapshot else None
    content, weights = np.asarray(file).data if file else bytes(body), None
    if snapshot:
        room = _WEIGHTS_PER_BYTE * len(content) + 64 * MIB
        weights = WeightStore(snapshot.weights, max_bytes=room)
    RESERVE.get()(len(content))
    program = Program(formats.read(content), weights)
    graph, plan = program.graph, program.warm()
    _rehearse(plan)
    _programs[key] = program
    if file:  # what has been packed is not read again
        file.drop_pages()
    host.release_freed_memory()
    description = {
        "format": graph.format,
        "arithmetic": str(program.profile),
        "feature_level": plan.level,
        "inputs": _named(graph.inputs, plan.inputs),
        "outputs": _named(graph.output_names, plan.outputs),
        "operations": [
            {"position": n.position, "op": n.op, "inputs": n.inputs, "outputs": n.outputs}
            for n in graph.nodes
        ],
        "warnings": list(graph.warnings),
    }
    return JobResult((), description)


def _mapped(snapshot: Snapshot) -> MappedFile | None:
    """An empty file cannot be mapped."""
    try:
        return MappedFile(snapshot.file) if snapshot.file.stat().st_size else None
    except OSError as error:
        raise Unavailable(f"its snapshot cannot be read: {error.strerror}") from None


def _rehearse(plan: Plan) -> None:
    """Only a run compiles what depends on data or on unknown sizes. A refusal is no fault."""
    inputs = [x.shaped(_some_shape(x)) for x in plan.usual_inputs]
    if sum(x.nbytes for x in inputs) <= _LARGEST_REHEARSAL:
        with suppress(OpserveError), limited(replace(LIMITS.get(), loop_seconds=0.05)):
            plan.run([x.holding(np.zeros(x.shape, x.type.dtype)) for x in inputs])


def _some_shape(operand: Operand) -> Shape:
    if operand.shape is UNKNOWN:
        return (1,)
    return tuple(1 if size is UNKNOWN else size for size in operand.shape)


def unload_model(body: memoryview, key: int) -> JobResult[Chunks]:
    del _programs[key]
    gc.collect()  # plans have cycles
    host.release_freed_memory()
    return JobResult(())


def run_model(body: memoryview, key: int, wire: Wire) -> JobResult[Chunks]:
    program = held(key)
    request, spelling = parse_request(ModelRequest, body, wire)
    inputs = parse_inputs(with_quantization(request.inputs, program.graph))
    result = program.run(inputs, parse_arithmetic(request.arithmetic))
    return answer(*result, spelling)


def _named(names: Sequence[str], operands: Sequence[Operand]) -> list[Json]:
    return [{"name": n, **metadata_to_json(x)} for n, x in zip(names, operands, strict=True)]


def with_quantization(inputs: Any, graph: Graph) -> Any:
    is_named = isinstance(inputs, dict) and not isinstance(inputs.get("type"), str)
    if not is_named and not isinstance(inputs, list):
        return inputs
    return {name: _labelled(x, graph.declared(name)) for name, x in by_name(graph, inputs).items()}


def _labelled(raw: Any, declared: Operand) -> Any:
    """An operand that has the right elements but no scale takes the model's type and scale."""
    if not isinstance(raw, dict) or raw.get("scale") or raw.get("channel_scales"):
        return raw
    try:
        type = OperandType.named(raw.get("type"))
    except Invalid:
        return raw  # parsing refuses it, and says which input it is
    is_plain = type.kind == "plain" and type.dtype == declared.type.dtype
    if not declared.type.is_tensor or not (is_plain or type is declared.type):
        return raw
    label = metadata_to_json(declared)
    label.pop("shape", None)
    label.pop("rank", None)
    # What the caller gave stays, so that it is refused if it contradicts the model.
    return raw | {key: x for key, x in label.items() if key == "type" or not raw.get(key)}
