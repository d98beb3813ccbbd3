"""`opserve serve`."""

import inspect
import sys
from dataclasses import Field, fields
from typing import Any

import typer

from core_ops.errors import Unavailable
from service.settings import Settings, variable


def command(**options: Any) -> None:
    """Serve operations, graphs and models over HTTP, and models over gRPC."""
    if sys.platform == "win32":
        raise Unavailable(
            "serving needs Linux or macOS, for Unix sockets and signals. On Windows, run the image"
            " (`docker compose up`) or use WSL. The other commands work here"
        )
    from service.server import serve

    serve(Settings(**options))


def _option(setting: Field[Any]) -> inspect.Parameter:
    option = typer.Option(setting.default, envvar=variable(setting.name), **setting.metadata)
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=setting.type
    )


# Typer reads a command's flags from its signature, so the settings become that signature.
vars(command)["__signature__"] = inspect.Signature([_option(field) for field in fields(Settings)])
