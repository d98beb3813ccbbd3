"""What needs no browser."""

import subprocess
import sys

from service.web import page_html, reference_html, report_html
from tests.support.server import ROOT


def test_the_page_is_served_whole_and_names_no_other_host(server):
    response = server.http.get("/")
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    assert "default-src 'none'" in response.text
    assert "://" not in response.text.replace("http://www.w3.org/2000/svg", "")


def test_every_script_is_part_of_a_document():
    documents = page_html() + reference_html({}) + report_html({}, "model", "dump")
    scripts = [path.name for path in (ROOT / "service/web/static").glob("*.js")]
    assert scripts
    assert [name for name in scripts if f'"{name}":"data:' not in documents] == []


def test_a_report_can_be_written_whatever_its_files_are_called():
    assert b"<title>caf?" in report_html({}, "caf\udce9.tflite", "dump").encode()


def test_writing_a_report_needs_no_web_stack():
    code = "import sys, service.web; print({'fastapi', 'starlette', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b"set()"
