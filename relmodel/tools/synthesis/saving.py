"""Writing made-up tests into a folder, without losing what is there."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from relmodel.base.errors import InputError
from relmodel.base.inputs import refuse_to_replace
from relmodel.base.memos import one_run


class Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def text(self) -> str: ...


def path_of(test: Named, folder: str | os.PathLike[str]) -> Path:
    return Path(folder, f"{test.name}.litmus")


@one_run()
def save_tests(
    tests: Iterable[Named], folder: str | os.PathLike[str], *, force: bool = False
) -> list[Path]:
    """Write each test as NAME.litmus, and return the paths.

    Nothing is written if that would replace a file with other contents, unless `force` is set.
    """
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise InputError(f"{os.fspath(folder)} is not a folder")
    contents = {path_of(test, folder): test.text.encode() for test in tests}
    due = [path for path, data in contents.items() if not _holds(path, data)]
    taken = [path for path in due if os.path.lexists(path)]
    for path in taken:
        refuse_to_replace(path)
    if taken and not force:
        others = f" (as do {len(taken) - 1} more files)" if taken[1:] else ""
        raise InputError(
            f"{taken[0]} holds something else{others}, so nothing was written;"
            " choose another folder, or overwrite with --force"
        )
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path in taken:
        # A link is replaced, and what it points to is left alone.
        path.unlink()
    for path in due:
        path.write_bytes(contents[path])
    return list(contents)


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
