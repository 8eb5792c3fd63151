"""The package as users get it: from a wheel, and from a git URL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not shutil.which("git"):
        pytest.skip("needs git")
    for name in ("relmodel", "cat", "litmus"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "copy"]):
        run(*git, *command)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_installed_elsewhere(package, tmp_path):
    site = tmp_path / "site"
    run(*PIP, "install", *OFFLINE, "--target", site, package(tmp_path / "source"))
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = "from relmodel.base.files import bundled; print(bundled('cat'))"
    assert run(sys.executable, "-c", where, **there).startswith(str(site))
    assert (site / "relmodel" / "py.typed").exists()
    run(site / "bin" / "relmodel", "examples", "start", **there)
    (tmp_path / "start/cat/sc.cat").write_text("mine")
    assert "kept your own" in run(site / "bin" / "relmodel", "examples", "start", **there)
    assert (tmp_path / "start/cat/sc.cat").read_text() == "mine"
    log = run(site / "bin" / "relmodel", "run", "start/litmus/x86/SB.litmus", **there)
    assert "Observation SB Sometimes 1 3" in log
