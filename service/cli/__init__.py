"""The `opserve` command. Each public module here holds one subcommand, as its `command` function,
and imports what is heavy inside that function, so that `--help` is quick."""

import io
import pkgutil
import sys
import traceback
from importlib import import_module

import typer

from core_ops.errors import OpserveError

REFUSED = 2  # the exit status when the input cannot be used
BUG = 70  # not Python's 1, which says that a comparison or a load test found a fault


def build() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(help="Exact NNAPI and LiteRT arithmetic on the CPU.")(lambda: None)
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            source = import_module(f"{__name__}.{module.name}")
            context = getattr(source, "CONTEXT", None)
            app.command(module.name, context_settings=context)(source.command)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # names and labels may be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build()(prog_name="opserve")
    except (OpserveError, OSError) as error:
        print(f"opserve: {error}", file=sys.stderr)
        sys.exit(REFUSED)
    except Exception:
        traceback.print_exc()
        sys.exit(BUG)
