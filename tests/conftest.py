import io
import shutil
import sys
from typing import NamedTuple

import pytest

from relmodel.base import files
from relmodel.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command line in this process."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return Finished(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in an empty folder that has a few x86 tests under `x86`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x86").mkdir()
    for name in ("SB", "SB+mfences", "MP", "CoRR", "INC+locks"):
        shutil.copy(files.bundled("litmus") / "x86" / f"{name}.litmus", tmp_path / "x86")
    return tmp_path
