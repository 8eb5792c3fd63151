import shutil
import subprocess
import sys

import pytest

ASK = """
source "$1"; shift
COMP_WORDS=(relmodel "$@"); COMP_CWORD=$#
_shtab_relmodel 2>/dev/null; echo "${COMPREPLY[@]}"
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("expl", "explain"), ("run --verd", "--verdict-only"), ("run x86/Co", "x86/CoRR.litmus")],
)
def test_bash_completes_commands_options_and_files(typed, offered, cli, here):
    (here / "script").write_text(cli("completion", "bash").out)
    command = ["bash", "-c", ASK, "bash", "./script", *typed.split()]
    assert subprocess.check_output(command, text=True).split() == [offered]


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version_import_neither_polars_nor_numpy(option):
    command = [sys.executable, "-X", "importtime", "-m", "relmodel", option]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "relmodel.cli" in imported and "polars" not in imported and "numpy" not in imported
