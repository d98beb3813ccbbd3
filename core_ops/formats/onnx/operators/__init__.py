"""How each ONNX operator becomes operations. A module here is a family, found by listing."""

import pkgutil
from functools import cache
from importlib import import_module

from core_ops.formats.onnx.context import TRANSLATIONS, Translate


@cache
def catalogue() -> dict[tuple[str, str], Translate]:
    """Every translation, by domain and name."""
    for family in pkgutil.walk_packages(__path__, f"{__name__}."):
        import_module(family.name)
    return TRANSLATIONS


def translation_of(domain: str, name: str) -> Translate | None:
    return catalogue().get((domain, name))
