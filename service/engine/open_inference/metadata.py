"""What the protocol says of the server and its models."""

from importlib import metadata

from core_ops import formats
from core_ops.model import OperandType
from core_ops.wire.encoding import Json
from service.engine.store import ModelStore
from service.engine.versions import ModelVersion, State
from service.protocol.open_inference.datatypes import DATATYPE_OF

_PLAIN_INPUT = {"format": "FORMAT_NONE", "is_shape_tensor": False, "optional": False}
_QUANTIZATION = "scale", "zero_point"


def version() -> str:
    try:
        return metadata.version("opserve")
    except metadata.PackageNotFoundError:  # run from a checkout
        return "0+source"


def of_server() -> Json:
    extensions = [
        *("binary_tensor_data", "classification", "model_configuration", "model_repository"),
        *("sequence", "statistics"),
    ]
    return {"name": "opserve", "version": version(), "extensions": extensions}


def of_model(store: ModelStore, name: str, version: str | None) -> Json:
    description = store.ready(name, version).description
    versions = [m.version for m in store.versions(name) if m.state is State.READY]
    return {
        "name": name,
        "versions": [version] if version else versions,
        "platform": formats.catalogue()[description["format"]].platform,
        "inputs": _tensors(description, "inputs"),
        "outputs": _tensors(description, "outputs"),
    }


def config(store: ModelStore, name: str, version: str | None) -> Json:
    """Triton's model configuration: what was written, with the tensors as they are served."""
    served, model = store.ready(name, version), of_model(store, name, version)
    written, size = served.config.written, served.description["configuration"]["max_batch_size"]

    def tensors(role: str, defaults: Json) -> list[Json]:
        stated = {x["name"]: x for x in written.get(role, ())}
        return [
            defaults
            | stated.get(x["name"], {})
            | {"name": x["name"], "data_type": f"TYPE_{x['datatype']}"}
            | {"dims": x["shape"][1:] if size else x["shape"]}
            for x in model[f"{role}s"]
        ]

    return {
        **written,
        "name": name,
        "platform": model["platform"],
        "backend": "opserve",
        "max_batch_size": size,
        "input": tensors("input", _PLAIN_INPUT),
        "output": tensors("output", {}),
    }


def statistics(store: ModelStore, name: str, version: str) -> Json:
    """Without a name, of every model; without a version, of each that serves."""
    models = store.versions(name) if name else store.index()
    serving = [model for model in models if model.state is State.READY]
    if name and (version or not serving):
        serving = [store.ready(name, version)]
    return {"model_stats": list(map(_statistics, serving))}


def _statistics(model: ModelVersion) -> Json:
    record = model.statistics
    count = record.success.count
    return {
        "name": model.name,
        "version": model.version,
        "last_inference": int(1000 * record.last_inference),
        "inference_count": record.rows,
        "execution_count": record.executions,
        "inference_stats": {
            "success": _duration(count, record.success.sum),
            "fail": _duration(record.failure.count, record.failure.sum),
            "queue": _duration(count, record.queue.sum),
            **_stages(count, record.input_seconds, record.compute.sum, record.output_seconds),
            "cache_hit": _duration(0, 0),
            "cache_miss": _duration(0, 0),
        },
        "batch_stats": [
            {"batch_size": size, **_stages(x.count, x.input, x.infer, x.output)}
            for size, x in sorted(record.batches.items())
        ],
    }


def _stages(count: int, input: float, infer: float, output: float) -> Json:
    seconds = {"compute_input": input, "compute_infer": infer, "compute_output": output}
    return {stage: _duration(count, each) for stage, each in seconds.items()}


def _duration(count: int, seconds: float) -> Json:
    return {"count": count, "ns": int(1e9 * seconds)}


def index(store: ModelStore, only_ready: bool) -> list[Json]:
    return [
        {"name": m.name, "version": m.version, "state": str(m.state), "reason": m.reason or ""}
        for m in store.index()
        if m.state is State.READY or not only_ready
    ]


def _tensors(description: Json, side: str) -> list[Json]:
    configured = description["configuration"]
    shown = [x for x in description[side] if x["name"] not in configured[f"hidden_{side}"]]
    return [_tensor(x, configured[side]) for x in shown]


def _tensor(operand: Json, configured: Json) -> Json:
    type = OperandType[operand["type"]]
    own = operand.get("shape", [None] if type.is_tensor else [1])
    shape = configured.get(operand["name"]) or own
    quantization = {key: operand[key] for key in _QUANTIZATION if key in operand}
    return {
        "name": operand["name"],
        "datatype": DATATYPE_OF[type].name,
        "shape": [-1 if size is None else size for size in shape],
        **({"parameters": quantization} if quantization else {}),
    }
