import sys
from typing import NamedTuple

import pytest

from service.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def opserve(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["opserve", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        return Outcome(raised.value.code, *capsys.readouterr())

    return run
