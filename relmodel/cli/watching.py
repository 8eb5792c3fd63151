"""--watch: run a command again whenever a file that it read is saved, and say what changed."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple, NoReturn

from watchfiles import watch

from relmodel.base import inputs
from relmodel.base.errors import InputError, RelmodelError
from relmodel.cli.output import INPUT_SUFFIXES
from relmodel.engine.outcome import Result
from relmodel.running.loading import find_tests
from relmodel.running.rows import Row, row_of
from relmodel.running.wording import as_text, counted
from relmodel.tools.compare.report import result_text

_CHANGES_LISTED = 30
#: Milliseconds without an event after which a save is taken to be over.
_SETTLING = 100
_SECONDS_BETWEEN_LOOKS = 2
#: What a file's status says of its contents. None if it is missing.
_Stamp = tuple[int, int, int] | None


class _Verdict(NamedTuple):
    subject: str
    text: str
    #: What else can change, and the words for that.
    details: Hashable
    other_details: str


class Verdicts:
    """The latest verdicts. One that an error keeps from being reached stays as it was."""

    def __init__(self) -> None:
        self._latest: dict[Hashable, _Verdict] = {}
        self._changes: list[str] = []
        self._has_earlier = self._has_new = False

    def note_result(self, result: Result) -> None:
        self.note_row(row_of(result, 0, result.model), names_model=False)

    def note_row(self, row: Row, *, names_model: bool) -> None:
        if row.ok:
            subject = row.test + f" under {row.model}" * names_model
            verdict = _Verdict(subject, result_text(row), frozenset(row.states), "other states")
            self._note((row.file, subject), verdict)

    def note_findings(self, model: str, summary: str, messages: Iterable[str]) -> None:
        self._note(model, _Verdict(model, summary, frozenset(messages), "other findings"))

    def _note(self, key: Hashable, now: _Verdict) -> None:
        before, self._latest[key], self._has_new = self._latest.get(key), now, True
        if self._has_earlier and before != now:
            change = f"{before.text if before else 'new'} -> {now.text}"
            remark = f", with {now.other_details}" * bool(before and before.text == now.text)
            self._changes.append(f"  {now.subject}: {change}{remark}")

    def end_run(self) -> list[str]:
        """Return lines on what the run has changed."""
        changes, is_compared = self._changes, self._has_earlier and self._has_new
        self._changes, self._has_earlier, self._has_new = [], bool(self._latest), False
        if not changes:
            return ["No verdict changed."] * is_compared
        rest = len(changes) - _CHANGES_LISTED
        more = [f"  and {rest:,} more"] * (rest > 0)
        return [f"{counted(len(changes), 'verdict')} changed:", *changes[:_CHANGES_LISTED], *more]


def repeat(
    command: Callable[[argparse.Namespace, Verdicts], object], args: argparse.Namespace
) -> NoReturn:
    """Run until the user interrupts."""
    tests = vars(args).get("tests")
    if tests is not None and "-" in (tests or ["-"]):
        raise InputError("--watch needs tests in files, not on standard input")
    verdicts, files = Verdicts(), set[str]()
    while True:
        started = time.time_ns()
        with inputs.guarded():
            try:
                # The arguments keep what was loaded for them.
                command(deepcopy(args), verdicts)
            except RelmodelError as error:
                print(error, file=sys.stderr)
            # Other processes may have read the tests.
            listed = (x for name in tests or () for x in find_tests(name) if isinstance(x, str))
            # A run that stops at an error reads less, so no file is ever dropped.
            files.update(map(os.path.abspath, [*listed, *inputs.noted(), *inputs.sought()]))
        sys.stdout.flush()
        _say(verdicts.end_run())
        saved = _wait(files, _folders(files, args), started)
        _say(["", f"{os.path.relpath(saved)} has changed."])


def _say(lines: list[str]) -> None:
    print(as_text(lines), end="", file=sys.stderr, flush=True)


def _folders(files: Collection[str], args: argparse.Namespace) -> set[Path]:
    """Return where the inputs are, and where missing ones may appear.

    Folders are watched, not files, as many editors save by putting a new file in the old's place.
    """
    paths = {os.curdir, *args.include, *files, *map(os.path.realpath, files)}
    nearest = ([path, *path.parents] for path in map(Path.absolute, map(Path, paths)))
    return {next(filter(os.path.isdir, candidates)) for candidates in nearest}


def _stamp(file: str) -> _Stamp:
    with suppress(OSError):
        # A folder changes with all that is written in it, so `_entries` speaks for it.
        if S_ISDIR((status := os.stat(file)).st_mode):
            return 0, 0, 0
        return status.st_ctime_ns, status.st_ino, status.st_size
    return None


def _entries(folders: Iterable[Path]) -> set[str]:
    """Return the subfolders and possible inputs, leaving out editors' hidden and backup files."""
    found: set[str] = set()
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            visible = (x for x in entries if not x.name.startswith("."))
            found.update(x.path for x in visible if x.name.endswith(INPUT_SUFFIXES) or x.is_dir())
    return found


def _wait(files: Collection[str], folders: Collection[Path], started: int) -> str:
    """Return a file that is saved, removed or added after a run has started."""
    stamps, entries = {x: _stamp(x) for x in files}, _entries(folders)
    for file in sorted({*files, *filter(os.path.isfile, entries)}):
        if (stamp := _stamp(file)) and started < stamp[0] <= time.time_ns():
            return file
    _say(["Watching for changes; Ctrl-C stops."])
    for _ in _moments(folders):
        saved = [file for file, stamp in stamps.items() if _stamp(file) != stamp]
        if changed := saved or _entries(folders) - entries:
            return min(changed)
    raise KeyboardInterrupt


def _moments(folders: Collection[Path]) -> Iterator[object]:
    """Yield when to look: after an event, and now and then, as some file systems send none."""
    try:
        yield from watch(
            *folders, watch_filter=None, recursive=False, step=_SETTLING,
            rust_timeout=_SECONDS_BETWEEN_LOOKS * 1000, yield_on_timeout=True,
        )  # fmt: skip
    except (OSError, RuntimeError):
        # A folder has just gone, or the system watches no more of them.
        while True:
            yield None
            time.sleep(_SECONDS_BETWEEN_LOOKS)
