"""relmodel plan"""

from __future__ import annotations

import argparse

from relmodel.base.errors import InputError
from relmodel.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="MODEL", help="a .cat file or a bundled name")
    add("--arch", "-arch", metavar="ARCH", help="a test's first word, such as RISCV")
    add("--facts", metavar="TEST", help="add this test, for clingo to find its allowed executions")
    add("--row", type=options.natural, metavar="N", help="the N-th test of that file, from 1")
    options.add_model(parser)
    options.add_limits(parser)


def run(args: argparse.Namespace) -> int:
    from relmodel.running.loading import load_tests
    from relmodel.tools.plan.program import plan

    if args.name:
        args.model = [args.name, *args.model]
    model, test = options.one_model(args), None
    if args.facts:
        tests = load_tests(*options.tests([args.facts]), model=model, macros=options.macros(args))
        row = 1 if args.row is None and len(tests) == 1 else args.row
        if not row or row > len(tests):
            raise InputError(f"{args.facts} has {len(tests)} test(s); pick one with --row, from 1")
        test = tests[row - 1]
    elif args.row is not None:
        raise InputError("--row picks a test from the file of --facts")
    print(plan(model, args.arch, facts=test, settings=options.settings(args)), end="")
    return 0
