"""relmodel mapping"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from relmodel.cli import options
from relmodel.cli.waits import add_compiler, report_error
from relmodel.errors import InputError, RelmodelError

if TYPE_CHECKING:
    from relmodel.analysis.amdgpu.mapping import MappingReport
    from relmodel.engine.settings import Settings

_MOST_EXPLAINED = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tests", nargs="*", metavar="TEST.ll", help="a file, a folder, an @index, or - for stdin")
    add_compiler(parser)
    add("--asm", metavar="FILE", help="take the kernels' code from this listing, not from llc")
    add("--sweep", action="store_true", help="check MP, SB, CoRR and IRIW in all their forms")
    add("--minimize", action="store_true", help="report which waits and invalidations are needed")
    add(
        "--variant", "-variant", action="append", default=[], metavar="A,B",
        help="assume cu-in-order or stores-in-order",
    )  # fmt: skip
    add("--svg", metavar="FILE", help="draw the first forbidden outcome; needs Graphviz")
    add("--dot", metavar="FILE", help="write that picture for Graphviz")
    options.add_limits(parser)
    options.add_format(parser)
    parser.set_defaults(include=[], conf=[])


def run(args: argparse.Namespace) -> int:
    variants = [name for names in args.variant for name in names.replace(",", " ").split()]
    if args.sweep:
        return _sweep(args, variants, options.settings(args))
    if not args.tests:
        raise InputError("give a test in LLVM IR, or --sweep")
    return _tests(args, variants, options.settings(args))


def _sweep(args: argparse.Namespace, variants: list[str], settings: Settings) -> int:
    import json

    from relmodel.analysis.amdgpu.sweep import sweep_mappings
    from relmodel.report import mapping

    if args.tests or args.asm or args.svg or args.dot:
        raise InputError("--sweep makes its own tests, and takes no TEST, --asm, --svg or --dot")
    if not args.mcpu:
        raise InputError("give --mcpu, such as gfx803 or gfx900")
    sweep = sweep_mappings(
        args.mcpu, llc=args.llc, variants=variants, minimize=args.minimize, settings=settings
    )
    if args.format == "json":
        print("\n".join(map(json.dumps, mapping.sweep_records(sweep))))
    else:
        print(mapping.sweep_text(sweep), end="")
    return sweep.status


def _tests(args: argparse.Namespace, variants: list[str], settings: Settings) -> int:
    from relmodel.analysis.amdgpu.mapping import check_mapping
    from relmodel.loading import read_items
    from relmodel.source import Source

    inputs = options.tests(args.tests)
    if (args.asm or args.svg or args.dot) and len(inputs) != 1:
        raise InputError(f"--asm, --svg and --dot are for one test, and there are {len(inputs)}")
    for output in filter(None, [args.svg, args.dot]):
        options.refuse_to_overwrite(output, [*inputs, *filter(None, [args.asm])], ())
    # A folder may hold assembly tests too.
    inputs = [x for x in inputs if x in args.tests or not str(x).endswith(".litmus")] or inputs
    status, printed = 0, False
    for item in read_items(inputs):
        try:
            if not isinstance(item, Source):
                raise item.error  # type: ignore[union-attr]  # a path gives no Test
            report = check_mapping(
                item,
                args.mcpu,
                asm=args.asm,
                llc=args.llc,
                variants=variants,
                minimize=args.minimize,
                settings=settings,
            )
            _write(report, args, separate=printed)
            status, printed = max(status, report.status), True
        except RelmodelError as error:
            name = item.name if isinstance(item, Source) else getattr(item, "file", "")
            status = max(status, report_error(name, error, args))
    return status


def _write(report: MappingReport, args: argparse.Namespace, *, separate: bool) -> None:
    import json
    import sys
    from pathlib import Path

    from relmodel.report import graph, mapping

    explanations = [report.explain(x) for x in report.violations[:_MOST_EXPLAINED]]
    if args.format == "json":
        print(json.dumps(mapping.record(report, explanations)), flush=True)
    else:
        print("\n" * separate + mapping.text(report, explanations), end="", flush=True)
    for name, draw in ((args.dot, graph.dot), (args.svg, graph.svg)):
        if name and explanations:
            Path(name).write_text(draw(explanations[0]), encoding="utf-8", errors="replace")
        elif name:
            print(f"{name} is not written: there is no forbidden outcome to draw", file=sys.stderr)
