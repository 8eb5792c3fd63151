"""How commands print results and errors, and write the files that options name."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from typing import TYPE_CHECKING, TextIO

from relmodel.base import inputs
from relmodel.base.errors import InputError, RelmodelError, describe

if TYPE_CHECKING:
    from relmodel.engine.model import Model
    from relmodel.tools.explain.explanation import Explanation

INPUT_SUFFIXES = (".litmus", ".test", ".cat", ".bell", ".def", ".cfg", ".ll", ".c", ".h")


class Printer:
    """Prints results as they come, as text or as lines of JSON, and keeps the worst status."""

    def __init__(self, args: argparse.Namespace, between: str = "") -> None:
        self._json, self._between, self._before = args.format == "json", between, ""
        self._said: set[str] = set()
        self.status = 0

    def result(
        self, text: Callable[[], Iterable[str]], record: Callable[[], object], status: int
    ) -> None:
        """`text` gives a string, or else its pieces."""
        shown = json.dumps(record()) + "\n" if self._json else text()
        if self._before and not self._json:
            sys.stdout.write(self._before)
        sys.stdout.writelines([shown] if isinstance(shown, str) else shown)
        sys.stdout.flush()
        self._before, self.status = self._between, max(self.status, status)

    def failure(self, error: RelmodelError, **names: str) -> None:
        """Say why the input that `names` identify got no result."""
        from relmodel.running.results import error_record

        self.errors([str(error)])
        if self._json:
            print(json.dumps({**names, "error": error_record(error)}), flush=True)
        self.status = max(self.status, error.status)

    def errors(self, messages: Iterable[str]) -> None:
        """A mistake in a model fails every test, and is worth saying once."""
        for message in messages:
            if message not in self._said:
                self._said.add(message)
                print(message, file=sys.stderr)


def warn_of_twins(specifications: Sequence[str], args: argparse.Namespace) -> None:
    """`-m ptx -m ptx -variant nvlitmus` looks like two models, and is one."""
    twins = [x for x in specifications if specifications.count(x) > 1]
    if twins and (args.variant or args.skipcheck or args.define):
        message = (
            f"'{twins[0]}' is the same model twice, as options outside quotes apply to every "
            "model; to give an option to one, quote the two together: 'ptx -variant nvlitmus'"
        )
        print(describe("warning", message, None), file=sys.stderr)


def check_paths(
    outputs: Iterable[str | None], tests: Iterable[object], models: Iterable[Model] = ()
) -> None:
    """Refuse, before any work is done, to write where that would fail or lose something.

    Whatever is read is guarded from then on. `tests` and `models` have what is still to be read.
    """
    paths, taken = list(filter(None, outputs)), set[str]()
    if any(map(os.path.isfile, paths)):
        _note_ahead(tests, models)
    for path in paths:
        inputs.refuse_to_replace(path)
        if os.path.isdir(path):
            raise InputError(f"cannot write {path}: it is a folder")
        real = os.path.realpath(path)
        # `-o SB.litmus MP.litmus` is a slip, though SB.litmus is then no input.
        if real.endswith(INPUT_SUFFIXES) or os.path.basename(real).startswith("@"):
            raise InputError(f"writing {path} would overwrite a test, a model or another input")
        if real in taken:
            raise InputError(f"two outputs would be written to {path}")
        taken.add(real)


def _note_ahead(tests: Iterable[object], models: Iterable[Model]) -> None:
    from relmodel.running.loading import find_tests
    from relmodel.running.variants import read_whole

    for test in tests:
        for path in find_tests(test) if isinstance(test, str) else ():
            if isinstance(path, str):
                inputs.note(path)
    for model in models:
        read_whole(model)


def write(path: str, text: str, *, has_results: bool = True) -> None:
    """Without results, the text is not worth an older file."""
    from relmodel.base.writing import write_atomically

    data = text.encode(errors="replace")
    if _is_standard_output(path):
        # It may be redirected to a file, whose replacement would lose what was printed.
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    elif has_results or not os.path.isfile(path):
        write_atomically(path, data)
    else:
        print(f"there are no results, so {path} is left as it was", file=sys.stderr)


class Log:
    """Sends standard output to a file as it comes, but not before there is a result to keep."""

    def __init__(self, path: str | None, stack: ExitStack) -> None:
        self._path = None if not path or _is_standard_output(path) else path
        self._stack, self._held = stack, io.StringIO()
        if self._path:
            stack.push(self._finish)
            stack.enter_context(redirect_stdout(self._held))

    def start(self) -> None:
        """Call this before printing a result."""
        if self._path:
            path, self._path = self._path, None
            inputs.refuse_to_replace(path)
            stream = self._stack.enter_context(_open(path))
            self._stack.enter_context(redirect_stdout(stream))
            stream.write(self._held.getvalue())

    def _finish(self, failed: type[BaseException] | None, *_: object) -> None:
        if self._path and not failed:
            write(self._path, self._held.getvalue(), has_results=False)


def _open(path: str) -> TextIO:
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    return open(path, "w", encoding="utf-8", errors="backslashreplace")


def _is_standard_output(path: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno()))
    return False


def add_pictures(parser: argparse.ArgumentParser, subject: str) -> None:
    parser.add_argument("--svg", metavar="FILE", help=f"draw {subject}; needs Graphviz")
    parser.add_argument("--dot", metavar="FILE", help="write that picture for Graphviz")


def write_pictures(args: argparse.Namespace, explanation: Explanation, index: int = 0) -> None:
    from relmodel.tools.explain.graph import explanation_dot, explanation_svg

    for path, draw in ((args.dot, explanation_dot), (args.svg, explanation_svg)):
        if path:
            write(path, draw(explanation, index))
