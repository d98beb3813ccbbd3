"""The profiles and their rules as Markdown, for the catalogue and the docs."""

from collections.abc import Iterable, Sequence
from enum import Enum

from core_ops.profiles import catalogue
from core_ops.profiles.profile import BySign


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = [[str(cell).replace("|", "\\|") for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def profiles_table() -> str:
    rows = [
        (f"`{x}`", x.summary, ", ".join(f"`.{format}`" for format in x.default_for))
        for x in catalogue().values()
    ]
    return table(("Profile", "Is", "Default for"), rows)


def _profiles_by_rule(field: str) -> dict[Enum, list[str]]:
    """Each rule that a profile has in this field, with those profiles."""
    found: dict[Enum, list[str]] = {}
    for profile in catalogue().values():
        rule = getattr(profile, field)
        signs = rule if isinstance(rule, BySign) else BySign.both(rule)
        if signs.unsigned is signs.signed:
            found.setdefault(signs.signed, []).append(f"`{profile}`")
        else:
            found.setdefault(signs.unsigned, []).append(f"`{profile}` (uint8)")
            found.setdefault(signs.signed, []).append(f"`{profile}` (int8)")
    return found


def rules_table(fields: Iterable[str]) -> str:
    rows = [
        ("" if index else f"`{field}`", f"`{rule.name}`", rule.value, ", ".join(names))
        for field in fields
        for index, (rule, names) in enumerate(_profiles_by_rule(field).items())
    ]
    return table(("Choice", "Rule", "Does", "Profiles"), rows)


def delegation() -> str:
    """Whose rules hold where a profile's own do not."""
    return " ".join(
        f"Under `{x}`, a call that the delegate declines follows `{x.delegated_by}`."
        for x in catalogue().values()
        if x.delegated_by
    )
