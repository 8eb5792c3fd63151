"""relmodel run"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, redirect_stdout
from typing import TYPE_CHECKING

from relmodel.cli import options
from relmodel.cli.progress import progress
from relmodel.errors import InputError, describe

if TYPE_CHECKING:
    from relmodel.engine.outcome import Result
    from relmodel.formats import Options
    from relmodel.loading import TestLike


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tests", nargs="*", metavar="TEST", help="a file, a folder, an @index, or - for stdin")
    options.add_model(parser)
    options.add_limits(parser)
    options.add_workers(parser)
    options.add_format(parser, "log", "json", "table")
    add("--judge", action="store_true", help="fail if a test's 'Result:' comment is not met")
    add("-o", "--output", metavar="FILE", help="write the results here")
    add(
        "-q", "--quiet", action="store_true", help="for .test files, print only broken expectations"
    )
    add(
        "-s", "--skip-rows", type=options.natural, default=0, metavar="N",
        help="leave out the first N rows of each template",
    )  # fmt: skip


def run(args: argparse.Namespace) -> int:
    from relmodel.api import check_all
    from relmodel.loading import options_for

    if not args.tests and sys.stdin.isatty():
        raise InputError("name some tests, or - for standard input")
    model, macros = options.one_model(args), options.macros(args)
    tests = options.tests(args.tests or ["-"])
    with ExitStack() as stack:
        if args.output:
            options.refuse_to_overwrite(args.output, [*args.tests, *tests], [model])
            stack.enter_context(
                redirect_stdout(stack.enter_context(open(args.output, "w", encoding="utf-8")))
            )
        update = stack.enter_context(progress(len(tests)))
        selected = _without_rows(tests, args.skip_rows, options_for(model, macros))
        rows = check_all(selected, [model], options.settings(args), macros)
        printer = stack.enter_context(closing(_Printer(args)))
        files = 0
        for (result,) in stack.enter_context(closing(rows)):
            files += result.file != printer.last_file
            printer.add(result)
            update(files)
    return printer.status


def _without_rows(tests: Iterable[TestLike], count: int, reading: Options) -> Iterator[TestLike]:
    from relmodel.loading import read_tests

    for test in tests:
        rows = list(read_tests([test], reading)) if count else [test]
        yield from rows[count:] if len(rows) > 1 or getattr(rows[0], "notes", None) else rows


class _Printer:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._table: list[list[str]] = []
        self._errors: set[str] = set()
        self.status = 0
        self.last_file = ""

    def add(self, result: Result) -> None:
        from relmodel.engine.outcome import Failure
        from relmodel.report import log, results

        self.status, self.last_file = max(self.status, result.status), result.file
        if self._args.format == "json":
            import json

            print(json.dumps(results.record(result)), flush=True)
        elif self._args.format == "table":
            self._table += results.table_rows(result)
        if isinstance(result, Failure):
            # A mistake in the model fails every test, and is worth saying once.
            if (message := str(result.error)) not in self._errors:
                self._errors.add(message)
                print(message, file=sys.stderr)
            return
        if self._args.format == "log":
            if result.conditions and not result.conditions[0].name:
                sys.stdout.write(log.block(result))
            else:
                from relmodel.report import nvlitmus

                sys.stdout.write(nvlitmus.block(result, self._args.quiet))
            sys.stdout.flush()
        if self._args.judge:
            from relmodel.judge import judge

            if mismatch := judge(result):
                print(describe(result.file, mismatch, None), file=sys.stderr)
                self.status = max(self.status, 1)

    def close(self) -> None:
        from relmodel.report import results

        if self._table:
            sys.stdout.write(results.table(results.HEADINGS, self._table))
