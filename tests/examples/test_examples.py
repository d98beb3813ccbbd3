"""The worked examples against the oracles, in process and on a server."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import core_ops
from examples import collatz, quantized_convolution
from examples import two_stage_detector as detector
from examples.common import execute
from tests.oracle.detection import boxes as detection
from tests.oracle.detection.roi_align import roi_align
from tests.oracle.fixed_point import multiplier_and_shift, rescale
from tests.oracle.tensors import F32, Tensor
from tests.support.comparing import assert_elements_match

ROOT = Path(__file__).parents[2]
PETS = [("cat", 2, 1.8), ("dog", 5.3, 5.2)]


@pytest.fixture(params=["in process", "on a server"])
def url(request):
    return request.getfixturevalue("server").url if request.param == "on a server" else None


def floats(values):
    return Tensor(F32, np.asarray(values, np.float32))


def detect(inputs, min_score):
    x = {name: floats(array) for name, array in inputs.items()}
    anchors, sizes = floats([[-8, -8, 16, 16]]), x["image_sizes"]
    _, proposals, images = detection.generate_proposals(
        x["objectness"], x["anchor_deltas"], anchors, sizes, 8, 8, 32, 8, 0.7, 4, False
    )
    crops = roi_align(x["features"], proposals, images, 2, 2, 8, 8, 2, 2, False, floats([]))
    crops = crops.data.reshape(-1, 8).astype(np.float64)
    odds = np.exp(crops @ detector.CLASS_WEIGHTS.T + detector.CLASS_BIAS)
    deltas = floats(crops @ detector.BOX_WEIGHTS.T)
    (boxes,) = detection.bbox_transform(proposals, deltas, images, sizes)
    scores = floats(odds / odds.sum(axis=1, keepdims=True))
    found = detection.box_with_nms_limit(scores, boxes, images, min_score, 5, 0, 0.3, 1, min_score)
    return dict(zip(detector.GRAPH["outputs"], [proposals, *found], strict=True))


@pytest.mark.parametrize(
    ("scenes", "min_score", "classes", "images"),
    [
        ([PETS], 0.5, [1, 2], [0, 0]),
        ([PETS], 0.999, [], []),
        ([[]], 0.5, [], []),
        ([PETS[1:], [], PETS], 0.5, [2, 1, 2], [0, 2, 2]),
    ],
    ids=["two animals", "no detections", "no proposals", "a batch with an empty image"],
)
def test_the_detector_equals_the_oracles(url, scenes, min_score, classes, images):
    each = [detector.backbone(animals) for animals in scenes]
    inputs = {name: np.concatenate([image[name] for image in each]) for name in each[0]}
    found = execute(detector.GRAPH, inputs | {"min_score": min_score}, url)
    assert (found["classes"].tolist(), found["images"].tolist()) == (classes, images)
    assert bool(len(found["proposals"])) == any(scenes)
    for name, expected in detect(inputs, min_score).items():
        # The oracle's heads sum in float64, and coordinates reach 64.
        assert_elements_match(found[name], expected.data, absolute=1e-5)


@pytest.mark.parametrize("start", [1, 6, 27])
def test_the_loop_counts_collatz_steps(url, start):
    n, steps = start, 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    assert collatz.count_steps(start, url) == steps


def test_a_server_refuses_the_endless_loop(server):
    with pytest.raises(core_ops.Invalid, match="limit of 2 s"):
        collatz.count_steps(0, server.url)


def test_the_convolution_equals_the_oracle(url):
    image, filters = quantized_convolution.IMAGE, quantized_convolution.FILTERS
    windows = np.lib.stride_tricks.sliding_window_view(image[0, :, :, 0].astype(int) + 128, (3, 3))
    gain = float(np.float32(1 / 255)) / float(np.float32(0.005))
    channels = [
        rescale((windows * weights).sum(axis=(2, 3)), *multiplier_and_shift(gain * scale))
        for weights, scale in zip(filters, [1 / 16, 1 / 4], strict=True)
    ]
    expected = (np.stack(channels, axis=-1)[None].clip(0, 255) - 128).astype(np.int8)
    result = execute(quantized_convolution.GRAPH, {"image": image}, url)["result"]
    assert_elements_match(result, expected)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("two_stage_detector", r"(?s)cat 0.*dog 0.*empty room: 0 proposals, 0 detections"),
        ("collatz", r"27: 111 steps\n0: .*limit of 2 s"),
        ("quantized_convolution", r"XNNPACK rounds [1-9]\d* of 72 differently"),
    ],
)
def test_each_runs_as_a_script(name, printed):
    command = [sys.executable, "-m", f"examples.{name}"]
    assert re.search(printed, subprocess.check_output(command, cwd=ROOT, text=True))


def test_the_graph_in_the_docs_gives_what_they_say(tmp_path, monkeypatch):
    blocks = dict(
        re.findall(r"(?s)```(json|python)\n(.*?)```", (ROOT / "docs/graphs.md").read_text())
    )
    (tmp_path / "graph.json").write_text(blocks["json"])
    monkeypatch.chdir(tmp_path)
    assert "assert" in blocks["python"]
    exec(blocks["python"], {})
