"""relmodel run"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError, describe
from relmodel.base.files import bundled
from relmodel.cli import options, pictures
from relmodel.cli.output import Log, Printer, check_paths
from relmodel.cli.progress import progress

if TYPE_CHECKING:
    from relmodel.cli.watching import Verdicts
    from relmodel.engine.outcome import Result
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
    add("-o", "--output", metavar="PATH", help="a file for the results, or a folder for pictures")
    options.add_drawing(parser)
    options.add_selection(parser)
    options.add_reporting(parser)
    add("--libdir", "-libdir", action="store_true", help="print the folder of the bundled models")
    add(
        "-q", "--quiet", action="store_true", help="for .test files, print only broken expectations"
    )
    add(
        "-s", "--skip-rows", type=options.natural, default=0, metavar="N",
        help="leave out the first N rows of each template",
    )  # fmt: skip
    add("--watch", action="store_true", help="run again whenever an input is saved")


def run(args: argparse.Namespace) -> int:
    if args.watch:
        from relmodel.cli.watching import repeat

        repeat(_once, args)
    return _once(args)


def _once(args: argparse.Namespace, verdicts: Verdicts | None = None) -> int:
    from relmodel.cli.reporting import report
    from relmodel.engine.outcome import Failure
    from relmodel.running.api import check_all
    from relmodel.running.loading import options_for, read_items
    from relmodel.running.results import HEADINGS, table, table_rows
    from relmodel.running.variants import read_whole

    if args.libdir:
        print(bundled("cat"))
        return 0
    if not args.tests and sys.stdin.isatty():
        raise InputError("name some tests, or - for standard input")
    folder = pictures.folder(args)
    output = None if folder else args.output
    model, macros = options.one_model(args), options.macros(args)
    tests = options.tests(args.tests) if args.tests else options.piped_tests()
    settings, reporting = options.settings(args), options.reporting(args)
    reading = options_for(model, macros)
    drawing = pictures.drawing(args, folder)
    if drawing:
        # They are gone through twice, and a pipe can be read only once.
        tests = list(read_items(tests))
    check_paths([output], tests, [model])
    if verdicts:
        # The files that it includes may be read only by other processes.
        read_whole(model)
    if selection := options.selection(args):
        tests = list(selection.of(tests, reading))
        if not tests:
            print(describe("warning", "no test is selected by its name", None), file=sys.stderr)
    with ExitStack() as stack:
        log = Log(output, stack)
        selected = partial(_without_rows, tests, args.skip_rows, reading)
        rows = check_all(selected(), [model], settings, macros)
        printer, cells = Printer(args), list[list[str]]()
        try:
            with progress(len(tests)) as update, closing(rows):
                files, last_file = 0, ""
                for (result,) in _even_out_of_turn(rows):
                    if not isinstance(result, Failure):
                        log.start()
                    report(result, args, reporting, printer)
                    if verdicts:
                        verdicts.note_result(result)
                    cells += table_rows(result) if args.format == "table" else []
                    files, last_file = files + (result.file != last_file), result.file
                    update(files)
                    if reporting.stops and isinstance(result, Failure):
                        break
        finally:
            # An interrupted run still shows the rows that it has.
            if cells:
                print(table(HEADINGS, cells), end="")
    if folder and drawing:
        pictures.write(folder, drawing, selected(), model, settings, macros, printer)
    return printer.status


def _even_out_of_turn(rows: Iterable[list[Result]]) -> Iterator[list[Result]]:
    """Yield the rows, and on an interruption also those that were waiting for a slower test."""
    from relmodel.running.units import Interrupted

    try:
        yield from rows
    except Interrupted as interruption:
        yield from interruption.rows
        raise


def _without_rows(tests: Iterable[TestLike], count: int, reading: Options) -> Iterator[TestLike]:
    from relmodel.running.loading import read_tests

    if not count:
        yield from tests
        return
    for test in tests:
        rows = list(read_tests([test], reading))
        # The test of a template with one row is known by its notes, which hold the cells.
        is_template = len(rows) > 1 or getattr(rows[0], "notes", None)
        yield from rows[count:] if is_template else rows
