"""The operations. Each module or package here is a family, found by listing the package."""

import pkgutil
from functools import cache
from importlib import import_module

from core_ops.errors import NotFound, quote, suggest
from core_ops.model.types import canonical_name
from core_ops.schema import Operation


@cache
def catalogue() -> dict[str, type[Operation]]:
    """Every operation, by name."""
    for family in pkgutil.walk_packages(__path__, f"{__name__}."):
        import_module(family.name)
    return dict(sorted(Operation.declared.items()))


def find(name: str) -> type[Operation]:
    operations = catalogue()
    found = operations.get(name) or operations.get(canonical_name(name))
    if found is None:
        hint = suggest(canonical_name(name), operations) or "; GET /v1/ops lists them"
        raise NotFound(f"there is no operation {quote(name)}{hint}")
    return found
