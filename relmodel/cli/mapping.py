"""relmodel mapping"""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError, RelmodelError
from relmodel.cli import options, output
from relmodel.cli.waits import add_compiler

if TYPE_CHECKING:
    from relmodel.engine.settings import Settings
    from relmodel.tools.amdgpu.mapping import MappingReport

#: Each explanation is a search, and a page of text. One fault often gives many states.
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
    output.add_pictures(parser, "the first forbidden outcome")
    options.add_limits(parser)
    options.add_format(parser)


def run(args: argparse.Namespace) -> int:
    variants = options.words(args.variant)
    if args.sweep:
        return _sweep(args, variants, options.settings(args))
    if not args.tests:
        raise InputError("give a test in LLVM IR, or --sweep")
    return _tests(args, variants, options.settings(args))


def _sweep(args: argparse.Namespace, variants: list[str], settings: Settings) -> int:
    import json

    from relmodel.tools.amdgpu import mapping_report as mapping
    from relmodel.tools.amdgpu.sweep import sweep_mappings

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
    from relmodel.base.source import Source
    from relmodel.engine.outcome import Failure
    from relmodel.running.loading import read_items
    from relmodel.tools.amdgpu.mapping import check_mapping

    inputs = options.tests(args.tests)
    if (args.asm or args.svg or args.dot) and len(inputs) != 1:
        raise InputError(f"--asm, --svg and --dot are for one test, and there are {len(inputs)}")
    output.check_paths([args.svg, args.dot], [*inputs, args.asm])
    # A folder may hold assembly tests too.
    inputs = [x for x in inputs if x in args.tests or not str(x).endswith(".litmus")] or inputs
    printer = output.Printer(args, between="\n")
    for item in read_items(inputs):
        if isinstance(item, Failure):
            printer.failure(item.error, file=item.file)
            continue
        assert isinstance(item, Source)
        try:
            report = check_mapping(
                item,
                args.mcpu,
                asm=args.asm,
                llc=args.llc,
                variants=variants,
                minimize=args.minimize,
                settings=settings,
            )
            _write(report, args, printer)
        except RelmodelError as error:
            printer.failure(error, file=item.name)
    return printer.status


def _write(report: MappingReport, args: argparse.Namespace, printer: output.Printer) -> None:
    from relmodel.tools.amdgpu.mapping_report import record, text

    shown = [report.explain(x) for x in report.violations[:_MOST_EXPLAINED]]
    printer.result(lambda: text(report, shown), lambda: record(report, shown), report.status)
    if shown:
        output.write_pictures(args, shown[0])
    elif args.svg or args.dot:
        print("no picture is written: there is no forbidden outcome to draw", file=sys.stderr)
