"""`opserve trace` and `opserve compare`, on the example's files."""

import base64
import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pytest

from examples import faulty_device
from tests.support.devices import litert_dump
from tests.support.litert import XNNPACK
from tests.trace.conftest import own_profiles

ROOT = Path(__file__).parents[2]
MODEL = "demo/model.tflite"


@pytest.fixture
def demo(tmp_path, capsys):
    faulty_device.main(tmp_path / "demo")
    capsys.readouterr()
    return tmp_path / "demo"


def blocks(language):
    text = (ROOT / "docs/comparing.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_walk_through(opserve, tmp_path):
    make, compare, trace = (shlex.split(line) for line in blocks("sh")[0].splitlines())
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, *make[1:]], env=environment, check=True, capture_output=True)
    outcome = opserve(*compare[1:])
    assert (outcome.status, outcome.err) == (1, "")
    shown = [line for line in blocks("text")[0].splitlines() if line.strip() != "..."]
    assert set(shown) <= set(outcome.out.splitlines())
    assert "its bias is likely wrong" in (tmp_path / "demo/report.html").read_text()
    assert opserve(*trace[1:]).status == 0
    outcome = opserve("compare", MODEL, "demo/golden", "--json")
    assert outcome.status == 0
    assert "litert-reference" in json.loads(outcome.out)["arithmetic"]


@pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")
def test_the_python_in_the_docs(opserve, demo):
    for block in blocks("python"):
        exec(block, {})
    outcome = opserve("compare", MODEL, "dump.npz", "--json")
    assert (outcome.status, own_profiles(json.loads(outcome.out))) == (0, [XNNPACK])


def test_json_and_the_saved_request(opserve, demo, server):
    outcome = opserve("compare", MODEL, "demo/dump", "--json", "--reproduce", "requests")
    report = json.loads(outcome.out)
    assert (outcome.status, own_profiles(report)) == (1, [XNNPACK])
    assert [(x["operation"], x["op"]) for x in report["faults"]] == [(7, "CONV_2D")]
    request = json.loads(Path("requests/operation-7.json").read_text())
    answer = httpx.post(f"{server.url}/v1/graphs/execute", json=request, timeout=120).json()
    (result,) = answer["outputs"].values()
    index = report["layers"][7]["tensor"]["index"]
    right = litert_dump(Path(MODEL).read_bytes(), [faulty_device.picture()], "xnnpack")[index]
    assert base64.b64decode(result["data"]) == right.tobytes()


def test_chosen_tensors_to_npz(opserve, demo):
    arguments = "-t", "layer4/add:0", "-t", "0", "-o", "t.npz"
    assert opserve("trace", MODEL, "demo/input.npy", *arguments).status == 0
    with np.load("t.npz") as arrays:
        assert list(arrays) == ["layer4/add:0", "image"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([MODEL, "nowhere"], "nowhere: No such file"),
        (["nothing.tflite", "demo/dump"], "nothing.tflite: No such file"),
        (["demo/input.npy", "demo/dump"], "demo/input.npy: "),
        ([MODEL, "demo/input.npy"], "cannot be read as a .npz"),
        ([MODEL, "demo/dump", "--precision", "half"], "use float32, float16 or bfloat16"),
        ([MODEL, "demo/dump", "--layout", "chw"], "use nhwc or nchw"),
        ([MODEL, "demo/dump", "--html", "nowhere/report.html"], "nowhere/report.html"),
    ],
)
def test_files_that_cannot_be_used(opserve, demo, arguments, message):
    outcome = opserve("compare", *arguments, "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_progress_bar_on_a_terminal(demo):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "service", "compare", demo / "model.tflite", demo / "dump"]
    options = {"cwd": ROOT, "env": os.environ | {"TERM": "xterm"}, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--json"], stderr=theirs, **options) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal says that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert json.load(process.stdout)["faults"]
    os.close(ours)
    assert b"Comparing layers" in shown
    assert b"100%" in shown


def test_strict_exits_with_3_if_the_dump_shows_too_little(opserve, demo):
    for file in (demo / "dump").glob("layer*"):
        if not file.name.startswith(("layer0_", "layer1_", "layer2_")):
            file.unlink()
    lenient, strict = (opserve("compare", MODEL, "demo/dump", *x) for x in ([], ["--strict"]))
    assert (lenient.status, strict.status) == (0, 3)
    assert strict.out.splitlines()[-1].startswith("Inconclusive: 3 of 24 operations were checked")
