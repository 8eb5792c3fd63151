"""relmodel verify"""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError, RelmodelError
from relmodel.cli import options, output
from relmodel.cli.progress import progress

if TYPE_CHECKING:
    from relmodel.formats.ssa.nvptx.launch import Description
    from relmodel.tools.verify.findings import Verification


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="a C program (.c or .ll), a kernel (.ptx or .cu), or a litmus test",
    )
    add(
        "-D",
        action="append",
        default=[],
        dest="c_macros",
        metavar="NAME[=VALUE]",
        help="for the compiler",
    )
    add("--clang", metavar="PATH", help="(default: clang, or the newest clang-NN, on the PATH)")
    add(
        "--find", action="append", default=[], metavar="A,B",
        help="look only for these of assertion, race, memory, hang and divergence",
    )  # fmt: skip
    add(
        "--progress", choices=("fair", "obe", "hsa", "hsa-obe", "lobe"), default="fair",
        help="what the scheduler owes the threads (default: fair)",
    )  # fmt: skip
    _add_launch(parser)
    options.add_model(parser)
    options.add_limits(parser)
    options.add_format(parser)
    output.add_pictures(parser, "the first finding")


def _add_launch(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a kernel's launch; the others override --launch").add_argument
    add("--launch", metavar="FILE", help="a YAML file that describes it")
    add("--kernel", metavar="NAME", help="(default: the only one)")
    add("--grid", metavar="X[,Y[,Z]]", help="blocks in the grid (default: 1)")
    add("--block", metavar="X[,Y[,Z]]", help="threads in a block (default: the kernel's .reqntid)")
    add("--cluster", metavar="X[,Y[,Z]]", help="blocks in a cluster (default: the kernel's, or 1)")
    add("--shared", metavar="BYTES", help="dynamic shared memory (default: 0)")
    add("--cooperative", action="store_true", help="every block makes progress")
    add(
        "--arg", action="append", default=[], metavar="ARG",
        help="the next argument: a number, TYPE=NUMBER, a buffer [NAME:]TYPE[COUNT][=A,B,...], "
        "or @NAME for an earlier buffer",
    )  # fmt: skip
    add("--arch", default="sm_90", metavar="TARGET", help="for nvcc (default: sm_90)")


def _launch(args: argparse.Namespace) -> Description | None:
    given = {x: getattr(args, x) for x in ("kernel", "grid", "block", "cluster", "shared")}
    if not (args.launch or args.arg or args.cooperative or any(given.values())):
        return None
    from relmodel.formats.ssa.nvptx.launch import describe_launch

    return describe_launch(args.launch, cooperative=args.cooperative, arguments=args.arg, **given)


def run(args: argparse.Namespace) -> int:
    from relmodel.tools.verify.api import verify
    from relmodel.tools.verify.report import verification_record, verification_text

    model, settings = options.one_model(args), options.settings(args)
    inputs, macros, launch = args.files, options.macros(args), _launch(args)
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
                    launch=launch, arch=args.arch,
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
