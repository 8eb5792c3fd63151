"""relmodel waits"""

from __future__ import annotations

import argparse
import sys
from functools import partial

from relmodel.base.errors import RelmodelError
from relmodel.cli import options, output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "listings", nargs="+", metavar="LISTING",
        help="GCN assembly, a .mir or .ll file for llc to compile, or - for stdin",
    )  # fmt: skip
    add_compiler(parser)
    add("--image-dim", type=int, choices=(1, 2, 3), help="the most dimensions that an image has")
    add("--flat-is-global", action="store_true", help="no flat_ instruction reaches LDS")
    options.add_timeout(parser, "listing")
    options.add_format(parser)


def add_compiler(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--mcpu", "-mcpu", metavar="GPU", help="such as gfx803 or gfx900, if no listing names it")
    add("--llc", metavar="PATH", help="the compiler (default: llc, or the newest llc-NN)")


def run(args: argparse.Namespace) -> int:
    from relmodel.base import files
    from relmodel.tools.amdgpu.waits import check_waits
    from relmodel.tools.amdgpu.waits_report import record, text

    printer = output.Printer(args)
    for name in args.listings:
        try:
            report = check_waits(
                files.read_stream(sys.stdin.buffer, "<stdin>") if name == "-" else name,
                mcpu=args.mcpu,
                image_dim=args.image_dim,
                flat_is_global=args.flat_is_global,
                llc=args.llc,
                timeout=args.timeout,
            )
        except RelmodelError as error:
            printer.failure(error, file=name)
        else:
            printer.result(partial(text, report), partial(record, report), report.status)
    return printer.status
