"""relmodel races"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from relmodel.base.errors import InputError, RelmodelError
from relmodel.cli import options, output

T = TypeVar("T")


def _number(text: str) -> int:
    try:
        return int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, found '{text}'") from None


def _sizes(text: str) -> list[int]:
    return [options.natural(word.strip()) for word in re.split("[,x]", text)]


def _words(text: str) -> tuple[str, list[int | None]]:
    buffer, _, words = text.rpartition("=")
    numbers = [None if x.strip() == "_" else _number(x) for x in words.split(",")]
    return buffer.strip() or "0", numbers


def _alias(text: str) -> tuple[str, tuple[str, int]]:
    if not (match := re.fullmatch(r"([\w.]+)=([\w.]+)([+-]\w+)?", text.replace(" ", ""))):
        raise argparse.ArgumentTypeError(f"expected such as 1=0 or 1=0+16, found '{text}'")
    return match[1], (match[2], _number(match[3] or "0"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("kernels", nargs="+", metavar="KERNEL", help="a NIR print, a DXIL dump, or - for stdin")
    add(
        "--invocations", type=_sizes, required=True, metavar="X[,Y[,Z]]",
        help="how many invocations run along each axis, over all workgroups",
    )  # fmt: skip
    add(
        "--args", type=_words, action="append", default=[], metavar="[BUFFER=]WORD,...",
        help="the 32-bit words of a constant buffer (default: buffer 0); _ skips a word",
    )  # fmt: skip
    add(
        "--alias", type=_alias, action="append", default=[], metavar="A=B[+BYTES]",
        help="buffer A is buffer B, from that byte on (default: all buffers are distinct)",
    )  # fmt: skip
    add("--local-size", type=_sizes, metavar="X[,Y[,Z]]", help="(default: the kernel's own)")
    add("--subgroup-size", type=options.natural, metavar="N", help="for kernels with subgroups")
    add("--all", action="store_true", help="list every racing pair, as JSON always does")
    options.add_timeout(parser, "kernel")
    options.add_format(parser)


def _each_once(entries: Sequence[tuple[str, T]], flag: str) -> dict[str, T]:
    if len(found := dict(entries)) < len(entries):
        raise InputError(f"{flag} is given twice for one buffer")
    return found


def run(args: argparse.Namespace) -> int:
    from relmodel.base import files
    from relmodel.tools.races.finder import Dispatch, find_races
    from relmodel.tools.races.report import record, text

    dispatch = Dispatch(
        invocations=args.invocations,
        arguments=_each_once(args.args, "--args"),
        aliases=_each_once(args.alias, "--alias"),
        local_size=args.local_size,
        subgroup_size=args.subgroup_size,
    )
    printer = output.Printer(args)
    for name in args.kernels:
        try:
            kernel = files.read_stream(sys.stdin.buffer, "<stdin>") if name == "-" else name
            report = find_races(kernel, dispatch, timeout=args.timeout)
        except RelmodelError as error:
            printer.failure(error, file=name)
        else:
            printer.result(partial(text, report, args.all), partial(record, report), report.status)
    return printer.status
