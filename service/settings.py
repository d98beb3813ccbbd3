"""Every setting of the server. A field is at once a flag and an OPSERVE_* variable."""

import os
from dataclasses import dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from core_ops.errors import Invalid

MIB = 2**20
MAX_THREADS = 256  # the library's, which `--help` cannot import without NumPy
REQUESTS_PER_WORKER = 64
BYTES_PER_WORKER = 64 * MIB


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def setting(default: object, help: str, *, secret: bool = False, **bounds: float) -> Any:
    return field(default=default, repr=not secret, metadata={"help": help, **bounds})


def variable(name: str) -> str:
    return f"OPSERVE_{name.upper()}"


@dataclass(frozen=True, slots=True)
class Settings:
    host: str = setting("127.0.0.1", "The address to listen on.")
    port: int = setting(8000, "The port to listen on; 0 picks a free one.", min=0, max=65535)
    grpc_port: int | None = setting(
        None, "Also serve the Open Inference Protocol over gRPC, on this port.", min=0, max=65535
    )
    workers: int | None = setting(
        None, "Worker processes. By default, the usable CPUs divided by --threads.", min=1
    )
    threads: int = setting(1, "Threads that one run may use.", min=1, max=MAX_THREADS)
    api_key: str | None = setting(
        None, "A key that every route but health requires. Prefer the variable.", secret=True
    )
    models: Path | None = setting(None, "A folder of models to serve.")
    watch: float | None = setting(
        None, "Look at the model folder this often, in seconds, and load what changed.", min=0
    )
    allow_model_changes: bool = setting(
        False, "Let requests store, load, unload and delete models."
    )
    strict_readiness: bool = setting(
        False, "Be ready only once every model found at start-up has a version that serves."
    )
    cache_dir: Path | None = setting(
        None, "Where compiled kernels are kept. By default, the user's cache folder."
    )
    inline: bool = setting(True, "Run tiny single operations in the front process.")

    max_memory_bytes: int | None = setting(
        None,
        "Memory of all the server's processes. By default, the container's or the machine's.",
        min=1,
    )
    max_requests: int | None = setting(
        None, f"Requests in flight. By default, {REQUESTS_PER_WORKER} a worker.", min=1
    )
    max_bytes_in_flight: int | None = setting(
        None,
        f"Bytes of bodies and answers in flight. By default, {BYTES_PER_WORKER // MIB} MiB"
        " a worker, up to a sixteenth of the memory.",
        min=1,
    )
    max_body_bytes: int = setting(160 * MIB, "One request's body, sent or inflated.", min=1)
    max_result_bytes: int = setting(
        1024 * MIB, "One request's outputs, intermediates and scratch.", min=1
    )
    max_values: int = setting(2**22, "Elements in a `values` list.", min=1)
    max_pixels: int = setting(2**26, "Pixels of a photo that is sent as a body.", min=1)
    max_sequences: int = setting(10_000, "Sequences that are open.", min=1)
    max_sequence_bytes: int = setting(256 * MIB, "The state of all open sequences.", min=1)
    plan_cache_bytes: int = setting(256 * MIB, "Each worker's cache of compiled graphs.", min=0)

    deadline: float = setting(
        30.0, "Seconds that a request may run in a worker, compilation aside.", min=0.001
    )
    loop_timeout: float = setting(2.0, "Seconds that a WHILE loop may run.", min=0.001)
    queue_timeout: float = setting(
        60.0, "Seconds that a request may wait for a worker or for memory.", min=0.001
    )
    sequence_timeout: float = setting(
        60.0, "Seconds that a sequence may be idle, unless its model sets that.", min=0.001
    )
    load_timeout: float = setting(
        120.0, "Seconds that a model may take to load, compilation aside.", min=0.001
    )
    client_timeout: float = setting(
        10.0, "Seconds that a client may take over each 64 KiB of a body or an answer.", min=0.001
    )
    idle_timeout: float = setting(
        75.0, "Seconds that a connection may stay open without a request.", min=0.001
    )
    stop_delay: float = setting(
        0.0, "Seconds to keep serving, but not ready, after SIGTERM.", min=0
    )
    stop_timeout: float = setting(
        60.0, "Seconds that requests in flight may take to finish on stopping.", min=0.001
    )

    log_level: LogLevel = setting(LogLevel.INFO, "The least severe events to log.")
    access_log: bool = setting(False, "Log every request, not only refusals and faults.")

    @classmethod
    def from_environment(cls) -> "Settings":
        """What `opserve serve` would take without flags. An empty variable counts as unset."""
        from pydantic import Field, TypeAdapter, ValidationError  # `--help` does without it

        values: dict[str, Any] = {}
        for each in fields(cls):
            if text := os.environ.get(variable(each.name)):
                bounds = Field(ge=each.metadata.get("min"), le=each.metadata.get("max"))
                bounded: Any = Annotated[each.type, bounds]
                try:
                    values[each.name] = TypeAdapter(bounded).validate_strings(text)
                except ValidationError as error:
                    raise Invalid(f"{variable(each.name)}: {error.errors()[0]['msg']}") from None
        return cls(**values)
