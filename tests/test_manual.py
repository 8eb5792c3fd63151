"""Runs the pages' `sh` and `python` blocks in order, and holds them to the `text` blocks after."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from relmodel.base.programs import find_program

pytestmark = pytest.mark.usefixtures("here")

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r"^```(sh|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)
PAGES = [
    "tutorial", "compare", "executions", "plan", "profile", "proofs", "verify", "kernels",
    "coverage",
]  # fmt: skip
PRELUDE = 'set -e; relmodel() { "$PYTHON" -m relmodel "$@"; }\n'


def shows(expected, actual):
    """Whether the output has these lines together. `...` is any text, and spaces may vary."""
    pattern = re.escape(" ".join(expected.split())).replace(re.escape("..."), ".*")
    return re.search(pattern, " ".join(actual.split()))


@pytest.mark.skipif(not (shutil.which("bash") and shutil.which("dot")), reason="needs bash and dot")
@pytest.mark.parametrize("page", ["README", *(f"docs/{name}" for name in PAGES)])
def test_commands(page, here, cli):
    if page in ("README", "docs/verify") and not find_program("clang"):
        pytest.skip("needs clang")
    if page == "README":
        cli("examples", ".")
    blocks = BLOCK.findall((ROOT / f"{page}.md").read_text("utf-8"))
    assert blocks
    # Each block gets a shell of its own here, but a reader keeps one.
    assert not any(re.search(r"^cd ", code, re.MULTILINE) for _, code, _ in blocks)
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    for language, code, expected in blocks:
        command = (
            ["bash", "-c", PRELUDE + code] if language == "sh" else [sys.executable, "-c", code]
        )
        done = subprocess.run(command, cwd=here, env=environment, capture_output=True, text=True)
        status = re.search(r"# exits with (\d)", code)
        assert done.returncode == (int(status[1]) if status else 0), code + done.stderr
        assert shows(expected, done.stdout), code + done.stdout


@pytest.mark.parametrize(
    ("page", "claim"),
    [
        ("lint", lambda names: names["report"].status == 0),
        ("explain", lambda names: names["picture"].startswith("digraph")),
        ("generate", lambda names: names["tests"] and names["found"].test),
    ],
)
def test_python_examples(page, claim, cli):
    cli("examples", ".")
    ((_, code, _),) = BLOCK.findall((ROOT / "docs" / f"{page}.md").read_text("utf-8"))
    exec(code, names := {})
    assert claim(names)
