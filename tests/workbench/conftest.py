import shutil

import pytest

from relmodel import files


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """Work in an empty folder that has a few x86 tests under `x86`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x86").mkdir()
    for name in ("SB", "SB+mfences", "MP", "CoRR", "INC+locks"):
        shutil.copy(files.bundled("litmus") / "x86" / f"{name}.litmus", tmp_path / "x86")
    return tmp_path
