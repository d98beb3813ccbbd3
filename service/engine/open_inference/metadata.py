"""What the protocol says of the server and its models."""

from importlib import metadata

from core_ops import formats
from core_ops.model import OperandType
from core_ops.wire.encoding import Json
from service.engine.store import ModelStore, State
from service.protocol.open_inference.datatypes import DATATYPE_OF

_QUANTIZATION = "scale", "zero_point"


def version() -> str:
    try:
        return metadata.version("opserve")
    except metadata.PackageNotFoundError:  # run from a checkout
        return "0+source"


def of_server() -> Json:
    extensions = ["binary_tensor_data", "model_configuration", "model_repository"]
    return {"name": "opserve", "version": version(), "extensions": extensions}


def of_model(store: ModelStore, name: str, version: str | None) -> Json:
    description = store.ready(name, version).description
    versions = [m.version for m in store.versions(name) if m.state is State.READY]
    return {
        "name": name,
        "versions": [version] if version else versions,
        "platform": formats.catalogue()[description["format"]].platform,
        "inputs": [_tensor(operand) for operand in description["inputs"]],
        "outputs": [_tensor(operand) for operand in description["outputs"]],
    }


def config(store: ModelStore, name: str, version: str | None) -> Json:
    """Triton's model configuration. A batch dimension is one of `dims`."""
    model = of_model(store, name, version)
    inputs, outputs = (
        [{"name": x["name"], "data_type": f"TYPE_{x['datatype']}", "dims": x["shape"]} for x in xs]
        for xs in (model["inputs"], model["outputs"])
    )
    plain = {"format": "FORMAT_NONE", "is_shape_tensor": False, "optional": False}
    return {
        "name": name,
        "platform": model["platform"],
        "backend": "opserve",
        "max_batch_size": 0,
        "input": [tensor | plain for tensor in inputs],
        "output": outputs,
    }


def index(store: ModelStore, only_ready: bool) -> list[Json]:
    return [
        {"name": m.name, "version": m.version, "state": str(m.state), "reason": m.reason or ""}
        for m in store.index()
        if m.state is State.READY or not only_ready
    ]


def _tensor(operand: Json) -> Json:
    type = OperandType[operand["type"]]
    shape = operand.get("shape", [None] if type.is_tensor else [1])
    quantization = {key: operand[key] for key in _QUANTIZATION if key in operand}
    return {
        "name": operand["name"],
        "datatype": DATATYPE_OF[type].name,
        "shape": [-1 if size is None else size for size in shape],
        **({"parameters": quantization} if quantization else {}),
    }
