"""relmodel run"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, redirect_stdout
from os.path import isdir
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError, UnsupportedError, describe
from relmodel.cli import options
from relmodel.cli.output import Printer
from relmodel.cli.progress import progress

if TYPE_CHECKING:
    from relmodel.engine.outcome import Outcome, Result
    from relmodel.formats import Options
    from relmodel.running.loading import TestLike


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
    from relmodel.running.api import check_all
    from relmodel.running.loading import options_for
    from relmodel.running.results import HEADINGS, table, table_rows

    if not args.tests and sys.stdin.isatty():
        raise InputError("name some tests, or - for standard input")
    if args.output and (args.output == "-" or args.output.endswith("/") or isdir(args.output)):
        raise UnsupportedError("herd7's option '-o FOLDER', for pictures; -o takes a file here")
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
        printer, cells = Printer(args), list[list[str]]()
        # On the stack, so that an interrupted run still shows the rows that it has.
        stack.callback(lambda: cells and print(table(HEADINGS, cells), end=""))
        files, last_file = 0, ""
        for (result,) in stack.enter_context(closing(rows)):
            _report(result, args, printer)
            cells += table_rows(result) if args.format == "table" else []
            files, last_file = files + (result.file != last_file), result.file
            update(files)
    return printer.status


def _without_rows(tests: Iterable[TestLike], count: int, reading: Options) -> Iterator[TestLike]:
    from relmodel.running.loading import read_tests

    for test in tests:
        rows = list(read_tests([test], reading)) if count else [test]
        yield from rows[count:] if len(rows) > 1 or getattr(rows[0], "notes", None) else rows


def _report(result: Result, args: argparse.Namespace, printer: Printer) -> None:
    from relmodel.engine.outcome import Failure
    from relmodel.running.judge import judge
    from relmodel.running.results import record

    if isinstance(result, Failure):
        printer.failure(result.error, test=result.test, file=result.file, model=result.model)
        return
    mismatch = judge(result) if args.judge and not result.open_loop else None
    status = 1 if mismatch else result.status
    printer.result(lambda: _block(result, args), lambda: record(result), status)
    if result.open_loop:
        printer.errors([str(result.inconclusive)])
    if mismatch:
        print(describe(result.file, mismatch, None), file=sys.stderr)


def _block(outcome: Outcome, args: argparse.Namespace) -> str:
    from relmodel.running import log, nvlitmus

    if args.format != "log":
        return ""
    if outcome.conditions and not outcome.conditions[0].name:
        return log.block(outcome)
    return nvlitmus.block(outcome, args.quiet)
