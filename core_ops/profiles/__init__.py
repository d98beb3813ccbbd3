"""Whose arithmetic a result follows. A module here that has a `PROFILE` is one, found by listing.

Requests and flags choose a profile by name, as their `arithmetic`.
"""

import pkgutil
from functools import cache
from importlib import import_module

from core_ops.errors import Invalid, either, quote, suggest
from core_ops.profiles.dialect import Dialect
from core_ops.profiles.profile import Profile

__all__ = ["Dialect", "Profile", "catalogue", "default_for", "named"]


@cache
def catalogue() -> dict[str, Profile]:
    """Every profile, by name."""
    modules = [import_module(x.name) for x in pkgutil.iter_modules(__path__, f"{__name__}.")]
    found: list[Profile] = [module.PROFILE for module in modules if hasattr(module, "PROFILE")]
    return {x.name: x for x in sorted(found, key=lambda x: (x.position, x.name))}


def named(name: str) -> Profile:
    profiles = catalogue()
    found = profiles.get(name) or profiles.get(str(name).lower().replace("_", "-"))
    if found is None:
        raise Invalid(
            f"there is no arithmetic {quote(name)}{suggest(name, profiles)};"
            f" use {either(profiles)}",
            operand="arithmetic",
        )
    return found


@cache
def default_for(format: str) -> Profile:
    """For a format's models. Single operations count as "json", as graphs in requests do."""
    (found,) = [profile for profile in catalogue().values() if format in profile.default_for]
    return found
