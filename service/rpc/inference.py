"""The calls of inference.GRPCInferenceService."""

from core_ops.errors import NotFound
from service.engine.open_inference import metadata, repository
from service.engine.open_inference.datatypes import DATATYPES
from service.engine.open_inference.jobs import Served
from service.engine.pool.job import Bytes
from service.rpc import jobs
from service.rpc.call import Call, Handler
from service.rpc.messages import model_named_in, parse, serialize


async def server_live(call: Call) -> bytes:
    return serialize("Live", {"live": True})


async def server_ready(call: Call) -> bytes:
    return serialize("Ready", {"ready": not call.engine.not_ready_because})


async def server_metadata(call: Call) -> bytes:
    return serialize("ServerMetadata", metadata.of_server())


async def model_ready(call: Call) -> bytes:
    try:
        is_ready = not call.engine.model_not_ready_because(*model_named_in(await call.glance()))
    except NotFound:
        is_ready = False
    return serialize("Ready", {"ready": is_ready})


async def model_metadata(call: Call) -> bytes:
    named = model_named_in(await call.glance())
    return serialize("ModelMetadata", metadata.of_model(call.engine.models, *named))


async def model_config(call: Call) -> bytes:
    config = metadata.config(call.engine.models, *model_named_in(await call.glance()))
    for tensor in *config["input"], *config["output"]:
        tensor["data_type"] = DATATYPES[tensor["data_type"].removeprefix("TYPE_")].number
    return serialize("ConfigResponse", {"config": config})


async def model_infer(call: Call) -> bytes:
    body = await call.read()
    with call.engine.models.using(*model_named_in(body[0])) as model:
        call.target = model.name
        reply = await call.run(jobs.infer, body, Served(model.key, model.name, model.version))
    return b"".join(reply.chunks)


async def repository_index(call: Call) -> bytes:
    only_ready = parse("IndexRequest", await call.glance()).ready
    return serialize("Index", {"models": metadata.index(call.engine.models, only_ready)})


async def repository_load(call: Call) -> bytes:
    call.engine.models.changeable_folder()
    body = await call.read()
    name = _model_to_change(body[0])
    await repository.load(call.engine.models, name, await call.run(jobs.files_to_load, body))
    return b""


async def repository_unload(call: Call) -> bytes:
    call.engine.models.changeable_folder()
    await call.engine.models.unload(_model_to_change(await call.glance()))
    return b""


def _model_to_change(message: Bytes) -> str:
    """KServe's client puts the name first. Triton's puts it second, after a repository's."""
    first, second = model_named_in(message)
    return second or first


HEALTH: dict[str, Handler] = {"ServerLive": server_live, "ServerReady": server_ready}
GUARDED: dict[str, Handler] = {
    "ServerMetadata": server_metadata,
    "ModelReady": model_ready,
    "ModelMetadata": model_metadata,
    "ModelConfig": model_config,
    "ModelInfer": model_infer,
    "RepositoryIndex": repository_index,
    "RepositoryModelLoad": repository_load,
    "RepositoryModelUnload": repository_unload,
}
