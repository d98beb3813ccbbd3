"""Puts a script, the modules that it imports and the styles into one HTML document.

One document needs no further request: it works from a file, and behind an API key, which a browser
cannot attach to the request for a module.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cache
from html import escape
from importlib import resources
from string import Template
from typing import Any
from urllib.parse import quote

from core_ops import profiles

_IMPORT = re.compile(r'from "\./([\w-]+\.js)";$', re.MULTILINE)
_SAFE_IN_URL = " !\"$&'()*+,/:;=>?@[]^`{|}"


@cache
def page_html() -> str:
    styles = ["base.css", "report.css", "page.css", "model.css"]
    return _document("opserve", "page.js", styles, {"report": _blank_report()})


def reference_html(swagger: Mapping[str, Any]) -> str:
    """Asks for the API key, and then starts Swagger UI from its `script`, `style` and `options`."""
    return _document("opserve - Swagger UI", "reference.js", ["base.css", "page.css"], swagger)


def report_html(report: Mapping[str, Any], model: str, dump: str) -> str:
    """`report` is what `opserve compare --json` prints; the two names go in the heading."""
    # A name from the file system may hold bytes that are not UTF-8.
    model, dump = (name.encode(errors="replace").decode() for name in (model, dump))
    return _report(model, {"report": report, "model": model, "dump": dump})


def _report(model: str, data: object) -> str:
    return _document(
        f"{model}: opserve compare", "saved-report.js", ["base.css", "report.css"], data
    )


def _blank_report() -> list[str]:
    """The text before, between and after the model's name and the data. The page fills them in."""
    return re.split('"?__BLANK__"?', _report("__BLANK__", "__BLANK__"))


def _document(title: str, script: str, styles: list[str], data: object) -> str:
    parts = {
        "title": escape(title),
        "style": "\n".join(map(_read, styles)),
        "imports": _embedded({"imports": _modules(script, {})}),
        "script": script,
        "data": _embedded(data),
        "profiles": _embedded(_profiles()),
    }
    # No text in the document can hold the document's own hash, so none can pass for a script.
    nonce = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
    return Template(_read("document.html")).substitute(parts, nonce=nonce)


def _profiles() -> dict[str, Any]:
    for_calls = profiles.default_for("json")
    return {
        "PROFILES": list(profiles.catalogue()),
        "CALL_PROFILE": for_calls.name,
    }


def _modules(name: str, urls: dict[str, str]) -> dict[str, str]:
    """A data URL for a module and each that it imports. Such URLs import by bare name only."""
    if name not in urls:
        source = _read(name)
        linked = _IMPORT.sub(r'from "\1";', source) + f"//# sourceURL={name}"
        urls[name] = "data:text/javascript," + quote(linked, _SAFE_IN_URL)
        for imported in _IMPORT.findall(source):
            _modules(imported, urls)
    return urls


def _embedded(value: object) -> str:
    """JSON that cannot end its script element."""
    return json.dumps(value, separators=(",", ":")).replace("<", r"\u003c")


def _read(name: str) -> str:
    return (resources.files("service.web") / "static" / name).read_text("utf-8")
