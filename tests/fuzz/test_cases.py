import subprocess
import sys

import pytest

INDEXED_BY_DATA = [
    "AXIS_ALIGNED_BBOX_TRANSFORM",
    "BOX_WITH_NMS_LIMIT",
    "DETECTION_POSTPROCESSING",
    "EMBEDDING_LOOKUP",
    "GATHER",
    "GENERATE_PROPOSALS",
    "HASHTABLE_LOOKUP",
    "HEATMAP_MAX_KEYPOINT",
    "MIRROR_PAD",
    "PAD",
    "RANDOM_MULTINOMIAL",
    "ROI_ALIGN",
    "ROI_POOLING",
    "SLICE",
    "STRIDED_SLICE",
    "TILE",
    "TOPK_V2",
    "TRANSPOSE",
]


@pytest.mark.shared
def test_mutated_cases_stay_in_bounds():
    command = [sys.executable, "-m", "tests.fuzz.cases", "--count", "6000", *INDEXED_BY_DATA]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
