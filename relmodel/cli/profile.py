"""relmodel profile"""

from __future__ import annotations

import argparse
import json
import sys

from relmodel.cli import options
from relmodel.cli.compare import print_once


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
    from relmodel.analysis.profile import profile
    from relmodel.report import profile as report

    model, tests = options.one_model(args), options.tests(args.tests)
    found = profile(tests, model, options.settings(args), macros=options.macros(args))
    print_once(str(failure.error) for failure in found.failures)
    if args.format == "json":
        print(json.dumps(report.record(found)))
    elif found.tests:
        sys.stdout.write(report.text(found, args.top or None))
    return found.status
