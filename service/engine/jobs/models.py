"""The jobs of stored models, and the models that this worker holds."""

import gc
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from core_ops import formats
from core_ops.errors import Invalid, OpserveError, Unavailable
from core_ops.formats.description import describe, named
from core_ops.formats.format import beside
from core_ops.model import Graph, Operand, OperandType
from core_ops.model.limits import LIMITS, RESERVE, limited
from core_ops.model.operand import unknown_as_1
from core_ops.runtime.mapping import MappedFile
from core_ops.runtime.plan import Plan
from core_ops.runtime.program import Inputs, Program, by_name
from core_ops.runtime.state import State, checked_state
from core_ops.runtime.variables import Variables
from core_ops.runtime.weights import WeightStore
from core_ops.wire import parse_inputs
from core_ops.wire.encoding import metadata_to_json
from service.engine import host
from service.engine.jobs.answering import (
    TensorFormat,
    answer,
    check_values,
)
from service.engine.jobs.parsing import parse_arithmetic, parse_request
from service.engine.open_inference.preparing import prepare
from service.engine.pool.job import Chunks, JobResult
from service.engine.snapshots import Snapshot
from service.protocol.open_inference.config import ModelConfig
from service.protocol.open_inference.interface import Interface
from service.protocol.requests import ModelRequest, Wire
from service.settings import MIB

_LARGEST_WARM_UP = 16 * MIB  # of inputs
_WEIGHTS_PER_BYTE = 4  # of the file: room to widen float16 weights, and to pack them
_models: dict[int, Interface] = {}


def interface_of(key: int) -> Interface:
    """The model that `load_model` keeps under a `ModelVersion.key`."""
    if key not in _models:
        raise Unavailable("the model is no longer loaded")
    return _models[key]


def program_of(key: int) -> Program:
    return interface_of(key).program


def load_model(
    body: memoryview, key: int, snapshot: Snapshot | None, config: ModelConfig
) -> JobResult[Chunks]:
    """Check, compile and keep a model. The answer's `info` describes it.

    The body is its file only if there was no room on disk for a snapshot.
    """
    file = _mapped(snapshot) if snapshot else None
    content, weights = np.asarray(file).data if file else bytes(body), None
    folder = _external_data(snapshot, content) if snapshot else None
    if snapshot:
        size = len(content) + sum(x.stat().st_size for x in snapshot.external.rglob("*"))
        room = _WEIGHTS_PER_BYTE * size + 64 * MIB
        weights = WeightStore(snapshot.weights, max_bytes=room)
    RESERVE.get()(len(content))
    program = Program(formats.read(content, folder), weights)
    graph, plan = program.graph, program.warm()
    _run_on_zeros(plan)
    _warm_other_programs(program)
    interface = Interface(program, config)
    configuration = prepare(interface)
    _models[key] = interface
    if file:  # what has been packed is not read again
        file.drop_pages()
    host.release_freed_memory()
    description = {
        "format": graph.format,
        "arithmetic": str(program.profile),
        "feature_level": plan.level,
        "inputs": named(zip(graph.input_names, plan.inputs, strict=True)),
        "outputs": named(zip(graph.output_names, plan.outputs, strict=True)),
        "operations": [
            {"position": n.position, "op": n.op, "inputs": n.inputs, "outputs": n.outputs}
            for n in graph.as_translated or graph.nodes
        ],
        "warnings": [*graph.warnings, *interface.warnings],
        "configuration": configuration,
        **describe(program),
    }
    return JobResult((), description)


def _mapped(snapshot: Snapshot) -> MappedFile | None:
    """An empty file cannot be mapped."""
    try:
        return MappedFile(snapshot.file) if snapshot.file.stat().st_size else None
    except OSError as error:
        raise Unavailable(f"its snapshot cannot be read: {error.strerror}") from None


def _external_data(snapshot: Snapshot, content: formats.Buffer) -> Path | None:
    """The folder that it is read from. An upload has none."""
    if not snapshot.origin:
        return None
    if not snapshot.external.exists():
        names = formats.recognize(content).companions(memoryview(content))
        files = {name: beside(snapshot.origin, name) for name in names}
        try:  # the reader names a file that is missing
            snapshot.copy_external({name: x for name, x in files.items() if os.path.isfile(x)})
        except OSError as error:
            raise Unavailable(f"its external data cannot be copied: {error.strerror}") from None
    return snapshot.external


def _warm_other_programs(program: Program) -> None:
    """Calls with state, and other signatures. One that is refused says why when it is called."""
    graph = program.graph
    names = [name for name, other in graph.signatures.items() if not other.is_same_subgraph(graph)]
    for name in None, *names:
        with suppress(OpserveError):
            chosen = program.signature(name)
            for other in {chosen, chosen.stepping} - {program}:
                _run_on_zeros(other.warm())


def _run_on_zeros(plan: Plan) -> None:
    """Only a run compiles what depends on data or on unknown sizes. A refusal is ignored."""
    inputs = [x.shaped(unknown_as_1(x.shape)) for x in plan.usual_inputs]
    if sum(x.nbytes for x in inputs) <= _LARGEST_WARM_UP:
        with suppress(OpserveError), limited(replace(LIMITS.get(), loop_seconds=0.05)):
            zeros = [x.holding(np.zeros(x.shape, x.type.dtype)) for x in inputs]
            given, carried = plan.graph.split_inputs(zeros)
            plan.step(given, Variables.of(carried))


def unload_model(body: memoryview, key: int) -> JobResult[Chunks]:
    del _models[key]
    gc.collect()  # plans have cycles
    host.release_freed_memory()
    return JobResult(())


def run_model(body: memoryview, key: int, wire: Wire) -> JobResult[Chunks]:
    return execute(program_of(key), *parse_request(ModelRequest, body, wire))


def execute(
    program: Program, request: ModelRequest, tensor_format: TensorFormat
) -> JobResult[Chunks]:
    program, profile = program.signature(request.signature), parse_arithmetic(request.arithmetic)
    inputs = inputs_of(request, program.graph)
    state = None if request.state is None else state_of(request, program.graph)
    if tensor_format is TensorFormat.VALUES:
        check_values(program.outputs_for(inputs, profile, state))
    if state is None:
        return answer(*program.run(inputs, profile), tensor_format)
    result, state = program.step(inputs, state, profile)
    return answer(*result, tensor_format, state)


def inputs_of(request: ModelRequest, graph: Graph) -> Inputs:
    inputs, declared = request.inputs, graph.declared_inputs
    is_named = isinstance(inputs, dict) and not isinstance(inputs.get("type"), str)
    if is_named or isinstance(inputs, list):
        inputs = {
            name: _with_declared_type(x, declared[name])
            for name, x in by_name(graph, inputs).items()
        }
    return parse_inputs(inputs)


def state_of(request: ModelRequest, graph: Graph) -> State:
    state = {} if request.state is None else request.state
    if isinstance(state, dict):
        known = state.keys() & graph.state.keys()
        state = state | {x: _with_declared_type(state[x], graph.state[x].declared) for x in known}
    return checked_state(graph, state)


def _with_declared_type(raw: Any, declared: Operand) -> Any:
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
    metadata = metadata_to_json(declared)
    metadata.pop("shape", None)
    metadata.pop("rank", None)
    # What the caller gave stays, so that it is refused if it contradicts the model.
    return raw | {key: x for key, x in metadata.items() if key == "type" or not raw.get(key)}
