import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A folder with the bundled models and tests."""
    path = tmp_path_factory.mktemp("bench")
    subprocess.run([sys.executable, "-m", "relmodel", "examples", path], check=True)
    return path
