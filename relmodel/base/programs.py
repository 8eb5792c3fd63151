"""Finding and running other programs, such as LLVM's."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from relmodel.base.errors import InputError, LimitError
from relmodel.base.limits import budget

#: Without a time limit, a program that takes this long is taken to hang.
_SECONDS = 600


def find_program(name: str) -> str | None:
    """Return a program on the PATH, or else the newest with a version, as in `llc-19`."""
    paths = (x for folder in os.get_exec_path() for x in Path(folder).glob(f"{name}-*"))
    endings = (path.name.removeprefix(f"{name}-") for path in paths)
    versions = sorted({int(x) for x in endings if x.isdecimal()}, reverse=True)
    candidates = [name, *(f"{name}-{version}" for version in versions)]
    return next(filter(None, map(shutil.which, candidates)), None)


def run_program(command: Sequence[str], text: str = "") -> tuple[int, str, str]:
    seconds = budget().left() or _SECONDS
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=seconds)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        budget().check()
        raise LimitError(f"{command[0]} did not finish in {seconds:g} s") from None
    output, messages = (x.decode(errors="replace") for x in (done.stdout, done.stderr))
    return done.returncode, output, messages
