"""How commands print results and errors, and write the files that options name."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError, RelmodelError, describe
from relmodel.cli import options

if TYPE_CHECKING:
    from relmodel.engine.model import Model
    from relmodel.tools.explain.explanation import Explanation


class Printer:
    """Prints results as they come, as text or as lines of JSON, and keeps the worst status."""

    def __init__(self, args: argparse.Namespace, between: str = "") -> None:
        self._json, self._between, self._before = args.format == "json", between, ""
        self._said: set[str] = set()
        self.status = 0

    def result(self, text: Callable[[], str], record: Callable[[], object], status: int) -> None:
        shown = json.dumps(record()) + "\n" if self._json else self._before + text()
        print(shown, end="", flush=True)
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
    outputs: Iterable[str | None], inputs: Sequence[object], models: Iterable[Model] = ()
) -> None:
    """Refuse, before any work is done, to write where that would fail or lose something."""
    models, taken = list(models), set[str]()
    for path in filter(None, outputs):
        options.refuse_to_overwrite(path, inputs, models)
        if os.path.isdir(path):
            raise InputError(f"cannot write {path}: it is a folder")
        if (real := os.path.realpath(path)) in taken:
            raise InputError(f"two outputs would be written to {path}")
        taken.add(real)


def write(path: str, text: str) -> None:
    from relmodel.base.writing import write_atomically

    data = text.encode(errors="replace")
    if _is_standard_output(path):
        # It may be redirected to a file, whose replacement would lose what was printed.
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    else:
        write_atomically(path, data)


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
