"""Whose rounding a result follows."""

from enum import StrEnum

from core_ops.errors import Invalid, either, quote, suggest


class Arithmetic(StrEnum):
    NNAPI = "nnapi"
    LITERT_REFERENCE = "litert-reference"
    LITERT_OPTIMIZED = "litert-optimized"
    XNNPACK = "xnnpack"

    @classmethod
    def named(cls, name: str) -> "Arithmetic":
        found = _BY_NAME.get(name) or _BY_NAME.get(str(name).lower().replace("_", "-"))
        if found is None:
            raise Invalid(
                f"there is no arithmetic {quote(name)}{suggest(name, cls)}; use {either(cls)}",
                operand="arithmetic",
            )
        return found


_BY_NAME = {profile.value: profile for profile in Arithmetic}
