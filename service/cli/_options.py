"""Options that several commands take."""

from typing import Annotated

from typer import Option

from core_ops import profiles
from core_ops.errors import either
from service.settings import MAX_THREADS

ArithmeticName = Annotated[str | None, Option(help=f"{either(profiles.catalogue())}.")]
PhotoRange = Annotated[
    str | None, Option("--range", help="What a photo's black and white become, as in -1:1.")
]
SignatureName = Annotated[
    str | None,
    Option(help="One of the model's signatures. Inputs and outputs then have its names."),
]
Threads = Annotated[int, Option(min=1, max=MAX_THREADS, help="Threads that one run may use.")]
Steps = Annotated[
    bool,
    Option(
        "--steps",
        help="Each input has one more axis in front. Call the model for each step along it,"
        " keeping its state.",
    ),
]
