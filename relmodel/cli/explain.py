"""relmodel explain"""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError, RelmodelError
from relmodel.cli import options, output

if TYPE_CHECKING:
    from relmodel.engine.outcome import Failure
    from relmodel.program.litmus import Test


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tests", nargs="+", metavar="TEST", help="a file, a folder, an @index, or - for stdin")
    options.add_model(parser)
    options.add_limits(parser)
    options.add_format(parser)
    add("--state", metavar="'x=1; 0:r1=0'", help="explain this final state, not the condition")
    add("--row", type=options.natural, metavar="N", help="only the N-th test, counting from 1")
    add(
        "--show", action="append", default=[], metavar="A,B",
        help="add these sets or relations of the model",
    )  # fmt: skip
    output.add_pictures(parser, "the execution")
    add(
        "--picture", type=options.natural, default=1, metavar="N",
        help="which to draw, if there are several: rejections, flags, then witnesses",
    )  # fmt: skip


def run(args: argparse.Namespace) -> int:
    from relmodel.engine.outcome import Failure
    from relmodel.running.loading import options_for, read_tests
    from relmodel.tools.explain.findings import explain
    from relmodel.tools.explain.report import explanation_record, explanation_text

    model, settings = options.one_model(args), options.settings(args)
    inputs, macros = options.tests(args.tests), options.macros(args)
    output.check_paths([args.svg, args.dot], inputs, [model])
    tests: Iterable[Test | Failure] = read_tests(inputs, options_for(model, macros))
    if args.row is not None or args.svg or args.dot:
        tests = [_one_test(list(tests), args.row)]
    printer = output.Printer(args, between="\n")
    for test in tests:
        if isinstance(test, Failure):
            printer.failure(test.error, test=test.test, file=test.file)
            continue
        try:
            found = explain(test, model, settings, options.words(args.show), args.state)
        except RelmodelError as error:
            printer.failure(error, test=test.name, file=test.span.source.name)
        else:
            text, record = partial(explanation_text, found), partial(explanation_record, found)
            printer.result(text, record, found.status)
            output.write_pictures(args, found, args.picture - 1)
    return printer.status


def _one_test(tests: Sequence[Test | Failure], row: int | None) -> Test | Failure:
    if row is None and len(tests) != 1:
        raise InputError(f"a picture is of one test, and there are {len(tests)}; --row N picks one")
    if row is not None and not 1 <= row <= len(tests):
        raise InputError(f"--row {row}: the tests are numbered 1 to {len(tests)}")
    return tests[(row or 1) - 1]
