"""The calls of inference.GRPCInferenceService."""

from core_ops.errors import NotFound
from service.engine.open_inference import metadata, repository
from service.engine.pool.job import Bytes, Job
from service.rpc import jobs
from service.rpc.call import Handler, RpcCall
from service.rpc.messages import model_named_in, parse, serialize


async def server_live(call: RpcCall) -> bytes:
    return serialize("ServerLiveResponse", {"live": True})


async def server_ready(call: RpcCall) -> bytes:
    return serialize("ServerReadyResponse", {"ready": not call.engine.not_ready_because})


async def server_metadata(call: RpcCall) -> bytes:
    return serialize("ServerMetadataResponse", metadata.of_server())


async def model_ready(call: RpcCall) -> bytes:
    try:
        is_ready = not call.engine.model_not_ready_because(*model_named_in(await call.read()))
    except NotFound:
        is_ready = False
    return serialize("ModelReadyResponse", {"ready": is_ready})


async def model_metadata(call: RpcCall) -> bytes:
    named = model_named_in(await call.read())
    return serialize("ModelMetadataResponse", metadata.of_model(call.engine.models, *named))


async def model_config(call: RpcCall) -> bytes:
    config = metadata.config(call.engine.models, *model_named_in(await call.read()))
    return serialize("ModelConfigResponse", {"config": config})


async def model_infer(call: RpcCall) -> bytes:
    return b"".join(await infer(call, await call.read()))


async def infer(call: RpcCall, message: bytes) -> list[Bytes]:
    """It does not pause before it has its place in its sequence, so a stream keeps its order."""
    (name, version), engine = model_named_in(message), call.engine
    body: list[Bytes] = [message]
    del message  # the body is freed as it is handed over
    with engine.models.using(name, version) as model:
        call.target, ticket = model.name, call.admit(model.name)
        result = await engine.scheduler.infer(
            model, bool(version), jobs.RpcCodec(), body, None, ticket
        )
    return result.chunks


async def model_statistics(call: RpcCall) -> bytes:
    statistics = metadata.statistics(call.engine.models, *model_named_in(await call.read()))
    return serialize("ModelStatisticsResponse", statistics)


async def repository_index(call: RpcCall) -> bytes:
    only_ready = parse("RepositoryIndexRequest", await call.read()).ready
    return serialize(
        "RepositoryIndexResponse", {"models": metadata.index(call.engine.models, only_ready)}
    )


async def repository_load(call: RpcCall) -> bytes:
    call.engine.models.changeable_folder()
    body: list[Bytes] = [await call.read()]
    name = _model_to_change(body[0])
    await repository.load(
        call.engine.models,
        name,
        await call.engine.run(Job(jobs.files_to_load, (), body), call.admit("")),
    )
    return b""


async def repository_unload(call: RpcCall) -> bytes:
    call.engine.models.changeable_folder()
    await call.engine.models.unload(_model_to_change(await call.read()))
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
    "ModelStatistics": model_statistics,
    "RepositoryIndex": repository_index,
    "RepositoryModelLoad": repository_load,
    "RepositoryModelUnload": repository_unload,
}
