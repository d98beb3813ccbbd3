"""One record describes a CPU, and only the vector layer asks what is in it."""

import ast
import os
import re
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from core_ops.kernels.vector.targets import TARGET, choose

ROOT = Path(__file__).parents[2]
HASWELL = "avx avx2 fma f16c"
SKYLAKE = f"{HASWELL} avx512f avx512bw"


@pytest.mark.parametrize(
    ("triple", "features", "name", "lanes", "group"),
    [
        ("x86_64-unknown-linux-gnu", "", "generic", 4, 2),
        ("x86_64-unknown-linux-gnu", "avx f16c", "f16c", 4, 2),
        ("x86_64-unknown-linux-gnu", HASWELL, "avx2", 8, 2),
        ("x86_64-pc-windows-msvc", f"{HASWELL} avxvnni", "avx2-vnni", 8, 4),
        ("x86_64-unknown-linux-gnu", SKYLAKE, "avx512", 16, 2),
        ("x86_64-unknown-linux-gnu", f"{SKYLAKE} avx512vnni avxvnni", "avx512-vnni", 16, 4),
        ("x86_64-unknown-linux-gnu", f"{SKYLAKE} avx512vnni avx512vbmi", "avx512-vbmi", 16, 4),
        ("aarch64-unknown-linux-gnu", "neon", "arm64", 4, 2),
        ("aarch64-unknown-linux-gnu", "neon dotprod", "arm64-dot", 4, 4),
        ("arm64-apple-darwin", "dotprod", "arm64-dot", 4, 4),
        ("riscv64-unknown-linux-gnu", "fma", "generic", 4, 2),
    ],
)
def test_a_cpu_gets_the_fastest_target_that_it_can_run(triple, features, name, lanes, group):
    target = choose(triple, features.split())
    assert (target.name, target.lanes, target.dot_group) == (name, lanes, group)


@pytest.mark.vector
def test_kernels_are_compiled_for_the_intended_target():
    """That of one of CI's slices, or else this machine's."""
    features = [name for name, is_there in llvm.get_host_cpu_features().items() if is_there]
    if sys.platform == "linux" and "asimddp" in Path("/proc/cpuinfo").read_text():
        features.append("dotprod")
    own = choose(llvm.get_process_triple(), features).name
    slices = {"generic": "generic", "haswell": "avx2"}
    assert TARGET.name == slices.get(os.environ.get("NUMBA_CPU_NAME"), own)


def cpu_tests(source):
    """Where code names an instruction or a feature, or branches on what the CPU is."""
    yield from re.findall(r"llvm\.(?:x86|aarch64)|get_host_cpu|\.has_fma|\.has_float16", source)
    yield from re.findall(r"\bINSTRUCTIONS\b|TARGET\.(?:name|features|instructions)", source)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            sides = [ast.unparse(side) for side in (node.left, *node.comparators)]
            is_fact = [bool(re.fullmatch(r"LANES|GROUP|DotInput|TARGET\.\w+", x)) for x in sides]
            is_fixed = [bool(re.fullmatch(r"\d+|np\.\w+|\([\d, ]+\)", x)) for x in sides]
            if any(is_fact) and any(is_fixed):
                yield ast.unparse(node)


def test_nothing_outside_the_vector_layer_tests_the_cpu():
    for source in "ROWS = 8 if LANES == 16 else 6", "f = a if TARGET.has_fma else b":
        assert list(cpu_tests(source))
    for path in *ROOT.glob("core_ops/**/*.py"), *ROOT.glob("service/**/*.py"):
        is_host = path == ROOT / "core_ops/kernels/host.py"  # it only tells Numba
        if path.parent != ROOT / "core_ops/kernels/vector" and not is_host:
            assert not list(cpu_tests(path.read_text("utf-8"))), path
