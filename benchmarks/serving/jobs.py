"""What is measured: for each job, who is sent which call, and the ratio that opserve aims at."""

from functools import cache
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import OpResolverType

from benchmarks.serving.calls import (
    ABSOLUTE,
    CheckedRequest,
    Model,
    Tensor,
    echoed,
    in_base64,
    in_binary,
    in_json,
)
from benchmarks.serving.peers.functions import LiteRT
from tests.support.shared import MODELS

MOBILENET = MODELS / "tf2_mobilenet_v2_1.0_224_ptq.tflite"

# As opserve tells malloc; without it the echo would be slowed by page faults, and no ceiling.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}

SERVERS = {
    "opserve": lambda servers: servers.opserve(),
    "opserve, 1 worker": lambda servers: servers.opserve("--workers", 1),
    "plain FastAPI": lambda servers: servers.uvicorn("plain"),
    "MLServer": lambda servers: servers.mlserver(),
    "Triton": lambda servers: servers.triton(),
    "ASGI echo": lambda servers: servers.uvicorn("echo", "--lifespan", "off", **KEEP_MEMORY),
}


class Entry(NamedTuple):
    server: str
    encoding: str
    call: CheckedRequest
    aim: float | None = None


class Job(NamedTuple):
    title: str
    connections: int
    model: Model
    entries: list[Entry]  # opserve's comes first


@cache
def _floats(count):
    return np.random.default_rng(0).standard_normal(count, np.float32)


def _base64_job(title, count, connections, aims):
    x = _floats(count)
    call = in_base64(x)
    entries = [
        Entry("opserve", "base64", call),
        Entry("plain FastAPI", "base64", call, aims[0]),
        Entry("MLServer", "JSON", in_json(ABSOLUTE, x, np.abs(x)), aims[1]),
        Entry("Triton", "binary", in_binary(ABSOLUTE, [x], np.abs(x)), aims[2]),
        Entry("ASGI echo", "base64", echoed(call)),
    ]
    return Job(title, connections, ABSOLUTE, entries)


def small():
    return _base64_job("ABS, 16 elements", 16, 16, (3, 6, 1))


def large():
    return _base64_job("ABS, 1 MiB in base64", 2**18, 4, (6, 20, 1))


def binary():
    x = _floats(2**18)
    call = in_binary(ABSOLUTE, [x], np.abs(x))
    entries = [
        Entry("opserve", "binary", call),
        Entry("Triton", "binary", call, 1.5),
        Entry("ASGI echo", "binary", echoed(call)),
    ]
    return Job("ABS, 1 MiB in binary", 4, ABSOLUTE, entries)


def mobilenet():
    """opserve must answer as LiteRT's reference kernels do, and the peers as XNNPACK does."""
    if not MOBILENET.exists():
        raise SystemExit(f"{MOBILENET} is missing; set OPSERVE_SHARED, or leave this job out")
    xnnpack = LiteRT(MOBILENET)
    reference = LiteRT(MOBILENET, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    ends = xnnpack.input, xnnpack.output
    image, scores = (Tensor(end["name"], "UINT8", end["shape"].tolist()) for end in ends)
    model = Model("mobilenet", MOBILENET, [image], scores)
    x = np.random.default_rng(0).integers(0, 256, image.shape, np.uint8)
    exact = in_binary(model, [x], reference(x))
    entries = [
        Entry("opserve", "binary", exact),
        Entry("opserve, 1 worker", "binary", exact),
        Entry("Triton", "binary", in_binary(model, [x], xnnpack(x)), 1),
        Entry("MLServer", "JSON", in_json(model, x, xnnpack(x))),
    ]
    return Job("int8 MobileNet v2", 4, model, entries)


JOBS = {job.__name__: job for job in (small, large, binary, mobilenet)}
