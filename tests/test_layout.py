"""A reader finds an operation's declaration, kernel, oracle and cases under one family name."""

import sys
from pathlib import Path

from core_ops import ops
from core_ops.kernels.jit import KERNELS
from tests import cases

ROOT = Path(__file__).parents[1]


def family(module):
    return module.split(".")[2]


def test_no_folder_of_the_core_has_more_than_20_loose_files():
    for package in ROOT.glob("core_ops/**/__init__.py"):
        assert len(list(package.parent.glob("*.py"))) <= 20, package.parent


def test_cases_and_oracles_stand_in_their_operations_family():
    for name, draw in cases.load().items():
        own = family(ops.find(name).__module__)
        assert family(draw.__module__) == own, name
        assert f"tests.oracle.{own}" in sys.modules, name


def test_kernels_stand_in_a_family_or_are_shared():
    families = {family(operation.__module__) for operation in ops.catalogue().values()}
    found = {family(name) for name in KERNELS if name.startswith("core_ops.")}
    assert found <= families | {"jit", "math"}
