"""The docs say what the product does."""

import re
import shlex
from pathlib import Path

import httpx
import pytest

from core_ops.formats.tflite.context import BUILTINS, CUSTOMS
from core_ops.model.error_codes import CODES
from tools import reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


def test_the_reference_pages_are_current():
    written = {path.name: path.read_text() for path in reference.FOLDER.glob("*.md")}
    pages = reference.pages()
    stale = [name for name in {*written, *pages} if written.get(name) != pages.get(name)]
    assert not stale, "run `python -m tools.reference`"
    assert reference.ARITHMETIC.read_text() == reference.arithmetic_page()


def test_a_failed_run_leaves_the_reference_pages(tmp_path, monkeypatch):
    (tmp_path / "ADD.md").write_text("as it was")
    monkeypatch.setattr(reference, "FOLDER", tmp_path)
    monkeypatch.setattr(reference, "page", lambda operation: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        reference.main()
    assert (tmp_path / "ADD.md").read_text() == "as it was"


def test_the_error_codes_in_the_source_are_those_that_are_listed():
    sources = [
        path for package in ("core_ops", "service") for path in (ROOT / package).rglob("*.py")
    ]
    text = "".join(path.read_text() for path in sources if path.name != "error_codes.py")
    listed = [code for codes in CODES.values() for code in codes]
    assert sorted(set(re.findall(r'"([A-Z]\d{1,2})"', text))) == sorted(listed)
    assert reference.ERRORS.read_text() == reference.errors_page(), (
        "run `python -m tools.reference`"
    )


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_the_python_gives_what_it_says(page):
    code = "\n".join(blocks(page, "python"))
    assert "assert" in code
    exec(code, {})


def test_the_readmes_request_gives_its_answer(server):
    (command,) = [block for block in blocks("README.md", "sh") if block.startswith("curl")]
    *_, url, _, body = shlex.split(command)
    answer = httpx.post(server.url + httpx.URL(url).raw_path.decode(), content=body)
    assert answer.text == blocks("README.md", "json")[0].strip()


def test_every_operator_that_loads_is_listed():
    pages = ROOT / "docs/models.md", ROOT / "docs/tflite-operators.md"
    listed = set(re.findall(r"`(\w+)`", "".join(page.read_text() for page in pages)))
    assert not {*BUILTINS, *CUSTOMS} - listed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
