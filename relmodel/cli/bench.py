"""relmodel bench"""

from __future__ import annotations

import argparse
import json
import sys

from relmodel.cli import options
from relmodel.cli.compare import print_once
from relmodel.cli.progress import progress
from relmodel.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tests", nargs="+", metavar="TEST", help="a file, a folder or an @index")
    options.add_model(parser)
    options.add_limits(parser)
    options.add_format(parser)
    add("--verdict-only", action="store_true", help="time the search for verdicts alone")
    add(
        "-n", "--repeats", type=options.natural, default=5, metavar="N",
        help="runs of each model (default 5)",
    )  # fmt: skip
    add("--plot", metavar="FILE", help="draw the timings as SVG")


def run(args: argparse.Namespace) -> int:
    from relmodel.analysis.benchmark import benchmark
    from relmodel.analysis.writing import write_atomically
    from relmodel.report import benchmark as report

    if args.plot and not args.plot.lower().endswith(".svg"):
        raise InputError(f"--plot {args.plot}: the plot is SVG, so its name should end in .svg")
    tests, models = options.tests(args.tests), options.models(args)
    settings, macros = options.settings(args), options.macros(args)
    with progress() as update:
        found = benchmark(
            tests, models, settings, macros=macros, repeats=args.repeats, progress=update
        )
    print_once(row.message for row in found.failures)
    sys.stdout.write(
        json.dumps(report.record(found)) + "\n" if args.format == "json" else report.text(found)
    )
    if args.plot:
        write_atomically(args.plot, report.plot(found).encode())
    return found.status
