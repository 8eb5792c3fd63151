"""relmodel profile"""

from __future__ import annotations

import argparse

from relmodel.cli import options, output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tests", nargs="+", metavar="TEST", help="a file, a folder or an @index")
    options.add_model(parser)
    options.add_limits(parser)
    options.add_format(parser)
    parser.add_argument(
        "--top", type=options.natural, default=0, metavar="N",
        help="list only the N slowest definitions",
    )  # fmt: skip


def run(args: argparse.Namespace) -> int:
    from relmodel.tools.profile import report
    from relmodel.tools.profile.profiler import profile

    model, tests = options.one_model(args), options.tests(args.tests)
    found = profile(tests, model, options.settings(args), macros=options.macros(args))
    printer = output.Printer(args)
    printer.errors(str(failure.error) for failure in found.failures)
    printer.result(
        lambda: report.text(found, args.top or None) if found.tests else "",
        lambda: report.record(found),
        found.status,
    )
    return printer.status
