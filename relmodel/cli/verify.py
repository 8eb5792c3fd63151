"""relmodel verify"""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError, RelmodelError
from relmodel.cli import options, output
from relmodel.cli.progress import progress

if TYPE_CHECKING:
    from relmodel.tools.verify.findings import Verification


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a C program (.c or .ll), or a litmus test")
    add(
        "-D", action="append", default=[], dest="c_macros", metavar="NAME[=VALUE]", help="for clang"
    )
    add("--clang", metavar="PATH", help="(default: clang, or the newest clang-NN, on the PATH)")
    add(
        "--find", action="append", default=[], metavar="A,B",
        help="look only for these of assertion, race, memory and hang",
    )  # fmt: skip
    add(
        "--progress", choices=("fair", "obe", "hsa", "hsa-obe", "lobe"), default="fair",
        help="what the scheduler owes the threads of a litmus test (default: fair)",
    )  # fmt: skip
    options.add_model(parser)
    options.add_limits(parser)
    options.add_format(parser)
    output.add_pictures(parser, "the first finding")


def run(args: argparse.Namespace) -> int:
    from relmodel.tools.verify.api import verify
    from relmodel.tools.verify.report import verification_record, verification_text

    model, settings = options.one_model(args), options.settings(args)
    inputs, macros = args.files, options.macros(args)
    output.check_paths([args.svg, args.dot], inputs, [model])
    if (args.svg or args.dot) and len(inputs) != 1:
        raise InputError(f"a picture is of one program, and there are {len(inputs)}")
    printer = output.Printer(args)
    with progress(len(inputs)) as update:
        for done, file in enumerate(inputs, 1):
            try:
                found = verify(
                    file, model, settings, find=args.find, progress=args.progress,
                    defines=args.c_macros, include=args.include, clang=args.clang, macros=macros,
                )  # fmt: skip
            except RelmodelError as error:
                printer.failure(error, file=file)
            else:
                text, record = (
                    partial(verification_text, found),
                    partial(verification_record, found),
                )
                printer.result(text, record, found.status)
                if found.findings:
                    _draw(args, found)
            update(done)
    return printer.status


def _draw(args: argparse.Namespace, found: Verification) -> None:
    from relmodel.tools.explain.graph import rendered
    from relmodel.tools.verify.report import verification_dot

    if args.dot:
        output.write(args.dot, verification_dot(found))
    if args.svg:
        output.write(args.svg, rendered(verification_dot(found)))
