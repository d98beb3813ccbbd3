"""A description of a model: what each operator is, what it needs of NNAPI, and what it costs."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from core_ops.errors import Invalid, OpserveError
from core_ops.formats.description import describe
from core_ops.formats.format import Calls
from core_ops.formats.reading import Buffer, translate
from core_ops.formats.suspicions import Parameters, suspicions
from core_ops.model import Node, Operand
from core_ops.model.limits import allocate
from core_ops.model.source import SourceOperator, SourceTensor
from core_ops.runtime.plan import Plan
from core_ops.runtime.program import Program
from core_ops.schema import Operation
from core_ops.schema.binding import highest
from core_ops.wire.encoding import Json, metadata_to_json

FORMAT_VERSION = 1
HIGHEST_LEVEL = 8
_PROFILE_RUNS, _PROFILE_SECONDS = 30, 3.0


def inspect(
    data: Buffer,
    level: int | None = None,
    profile: bool = False,
    folder: Path | None = None,
    signature: str | None = None,
) -> Json:
    """A model with unsupported parts is described as far as it can be, and lists them."""
    if level is not None and not 1 <= level <= HIGHEST_LEVEL:
        raise Invalid(f"`level` is {level}; NNAPI has 1 to {HIGHEST_LEVEL}", operand="level")
    translation = translate(data, folder)
    graph = translation.graph
    if signature is not None:
        graph, translation = graph.signature(signature), translation.signatures[signature]
    calls, arena = translation.calls, None
    operands: dict[str, Operand | None] = dict(translation.operands)
    program = Program(graph)
    plan = None if graph.refusals else program.warm()
    if plan:
        operands |= plan.operands
        calls = [(bound.node, bound.call) for bound in (*plan.folded, *plan.needed_nodes)]
        with suppress(OpserveError):  # the file's shapes need not suit a model that varies
            arena = _tensor_bytes(plan)
    by_position = defaultdict(list)
    for node, call in calls:
        by_position[node.position].append((node, call))
    try:
        source, seconds = graph.source, _time_operators(plan) if plan and profile else None
    except Invalid as error:
        if plan and not plan.is_static:
            error.locate(
                "a profile runs on zeros, and takes 1 for a size that the file leaves open"
            )
        raise
    parameters = Parameters(source, operands)
    operators = [
        _operator(position, operator, by_position[position], parameters, seconds)
        for position, operator in enumerate(source.operators)
    ]
    shown = {key: graph.to_caller(operand) for key, operand in operands.items() if operand}
    with np.errstate(all="ignore"):  # a file's scales may be anything
        suspicious = [
            {"position": position, "op": operator.name, "detail": detail}
            for position, operator in enumerate(source.operators)
            for detail in suspicions(source, operator, by_position[position], parameters)
        ]
    tensors = [_tensor(i, x, shown.get(x.key)) for i, x in enumerate(source.tensors)]
    return {
        "format_version": FORMAT_VERSION,
        "file_bytes": len(data),
        "arena_bytes": arena,
        "feature_level": plan and plan.level,
        "inputs": _with_names(tensors, source.inputs, graph.input_names),
        "outputs": _with_names(tensors, source.outputs, graph.output_names),
        "operators": operators,
        "tensors": tensors,
        "level": level,
        "blockers": _blockers(operators, level or HIGHEST_LEVEL),
        "suspicious": suspicious,
        "warnings": list(graph.warnings),
        "unsupported": list(graph.refusals),
        **describe(program),
    }


def _with_names(
    tensors: Sequence[Json], indices: Sequence[int], names: Sequence[str]
) -> list[Json]:
    return [tensors[i] | {"name": name} for i, name in zip(indices, names, strict=False)]


def _usual_inputs(plan: Plan) -> list[Operand]:
    if not all(operand.is_shaped for operand in plan.usual_inputs):
        raise Invalid("a profile needs the shapes of all the graph's inputs")
    return plan.usual_inputs


def _tensor_bytes(plan: Plan) -> int:
    """What a run's tensors take: the intermediates' arena, and the inputs and outputs beside it."""
    schedule, graph = plan.schedule(_usual_inputs(plan)), plan.graph
    ends = [schedule.operands[name] for name in {*graph.inputs, *graph.outputs}]
    return schedule.arena.size + sum(x.nbytes for x in ends if x and x.is_shaped)


def _tensor(index: int, tensor: SourceTensor, operand: Operand | None) -> Json:
    json: Json = {"type": tensor.type} if operand is None else metadata_to_json(operand)
    json.setdefault("shape", [size if isinstance(size, int) else None for size in tensor.shape])
    is_constant = tensor.is_constant or (operand is not None and operand.data is not None)
    return {"index": index, "name": tensor.key, **json, "constant": is_constant}


def _operator(
    position: int,
    operator: SourceOperator,
    calls: Calls,
    parameters: Parameters,
    seconds: Mapping[int, float] | None,
) -> Json:
    bound = [call for _, call in calls if call]
    weights = [
        parameters.of(node, call).get(call.weighted.weights)
        for node, call in calls
        if call and call.weighted
    ]
    level = None if operator.refusal else highest(*(call.level for call in bound))
    return {
        "position": position,
        "op": operator.name,
        "inputs": list(operator.inputs),
        "weights": [index for index in weights if index is not None],
        "outputs": list(operator.outputs),
        "options": {name: _plain(value) for name, value in operator.options.items()},
        "runs_as": list(dict.fromkeys(node.op for node, _ in calls)),
        "feature_level": level,
        "level_cause": operator.refusal or _cause_of_level(bound, level),
        "outside_nnapi": list(dict.fromkeys(_why_outside(bound))),
        "rewrites": operator.rewrites,
        "unsupported": operator.refusal,
        "seconds": None if seconds is None else seconds.get(position, 0.0),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _why_outside(calls: Sequence[Operation]) -> list[str]:
    return [f"{call.name}: {reason.detail}" for call in calls for reason in call.outside_nnapi]


def _cause_of_level(calls: Sequence[Operation], level: int | None) -> str | None:
    call = next((call for call in calls if call.level == level), None)
    if call is None or level == 1:
        return None
    if level is None:
        return next(iter(_why_outside(calls)), f"{call.name} is outside NNAPI here")
    if call.row.level != level:
        return f"{call.name} needs it for these options or shapes"
    if all(row.level is None or row.level >= level for row in call.types):
        return f"{call.name} came with it"
    tensors = [value for value in vars(call).values() if isinstance(value, Operand)]
    types = dict.fromkeys(x.type.name for x in tensors if (x.type.level or 0) > 1)
    return f"{call.name} needs it for {', '.join(types or [call.results[0].type.name])}"


def _blockers(operators: Sequence[Json], level: int) -> list[Json]:
    fields = "position", "op", "feature_level", "level_cause"
    return [
        {field: operator[field] for field in fields}
        for operator in operators
        if (operator["feature_level"] or math.inf) > level
    ]


def _time_operators(plan: Plan) -> dict[int, float]:
    """The least time that each operator took on inputs of real zeros, on this thread."""
    inputs = []
    for operand in _usual_inputs(plan):
        zeros = allocate(operand.shape, operand.type.dtype, "an input")
        zeros[...] = operand.zero_point
        inputs.append(operand.holding(zeros))
    schedule = plan.schedule(inputs, fused=False)
    runs: list[dict[int, float]] = []
    last = 0.0

    def observe(node: Node, _: object) -> None:
        nonlocal last
        runs[-1][node.position] += time.perf_counter() - last
        last = time.perf_counter()

    deadline = time.monotonic() + _PROFILE_SECONDS
    while len(runs) < 2 or (len(runs) < _PROFILE_RUNS and time.monotonic() < deadline):
        runs.append(defaultdict(float))
        last = time.perf_counter()
        schedule.run(inputs, observe)
    return {position: float(np.min([run[position] for run in runs])) for position in runs[0]}
