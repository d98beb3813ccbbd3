"""Options that several commands take."""

from typing import Annotated

from typer import Option

ArithmeticName = Annotated[
    str | None, Option(help="nnapi, litert-reference, litert-optimized or xnnpack.")
]
PhotoRange = Annotated[
    str | None, Option("--range", help="What a photo's black and white become, as in -1:1.")
]
