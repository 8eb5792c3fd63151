"""relmodel bench"""

from __future__ import annotations

import argparse

from relmodel.base.errors import InputError
from relmodel.cli import options, output
from relmodel.cli.progress import progress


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
    from relmodel.tools.bench import report
    from relmodel.tools.bench.timing import benchmark

    if args.plot and not args.plot.lower().endswith(".svg"):
        raise InputError(f"--plot {args.plot}: the plot is SVG, so its name should end in .svg")
    tests, models = options.tests(args.tests), options.models(args)
    settings, macros = options.settings(args), options.macros(args)
    output.check_paths([args.plot], tests, models)
    output.warn_of_twins(args.model, args)
    with progress() as update:
        found = benchmark(
            tests, models, settings, macros=macros, repeats=args.repeats, progress=update
        )
    printer = output.Printer(args)
    printer.errors(row.message for row in found.failures)
    has_results = any(row.ok for rows in found.rows.values() for row in rows)
    printer.result(
        lambda: report.text(found) if has_results else "",
        lambda: report.record(found),
        found.status,
    )
    if args.plot:
        output.write(args.plot, report.benchmark_svg(found), has_results=has_results)
    return printer.status
