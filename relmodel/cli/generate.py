"""relmodel generate"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from itertools import islice
from typing import Any

from relmodel.base.errors import LimitError
from relmodel.cli import options

ARCHITECTURES = "X86, X86_64, RISCV, AArch64, ARM, PPC, C, PTX or Vulkan"


def add_writing(parser: argparse.ArgumentParser, folder_required: bool) -> None:
    """Add the options of the commands that make up tests."""
    parser.add_argument("--arch", "-arch", required=True, help=ARCHITECTURES)
    parser.add_argument(
        "--out", "-o", required=folder_required, metavar="FOLDER", help="write .litmus files here"
    )
    add_only_and_force(parser)
    options.add_format(parser)


def add_only_and_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only", type=lambda text: options.words([text]), action="extend", metavar="A,B",
        help="use only these fences, dependencies and annotations beside plain accesses",
    )  # fmt: skip
    parser.add_argument("--force", action="store_true", help="overwrite files that differ")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_writing(parser, folder_required=True)
    parser.add_argument(
        "--size", "-size", type=options.natural, default=4, metavar="N",
        help="the most accesses in a cycle (default 4)",
    )  # fmt: skip
    parser.add_argument(
        "--limit", type=options.natural, default=100_000, metavar="N",
        help="write nothing if there are more tests than this (default 100000)",
    )  # fmt: skip
    lists: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--include", "-I", **lists, metavar="FOLDER", help="also search here")
    parser.add_argument("--conf", "-conf", **lists, metavar="FILE", help="a .cfg file with macros")
    parser.add_argument("--macros", "-macros", metavar="FILE", help="write C with the kernel's")


def run(args: argparse.Namespace) -> int:
    from relmodel.tools.synthesis.cycles import generate
    from relmodel.tools.synthesis.saving import save_tests

    every = generate(args.arch, args.size, args.only, macros=options.macros(args))
    tests = list(islice(every, min(args.limit, 2**31) + 1))
    if len(tests) > args.limit:
        raise LimitError(
            f"there are more than {args.limit} tests, so nothing was written;"
            " lower --size, narrow them with --only, or raise --limit"
        )
    paths = save_tests(tests, args.out, force=args.force)
    if args.format == "json":
        records = [
            {"name": test.name, "family": test.family, "accesses": test.accesses, "file": str(path)}
            for test, path in zip(tests, paths, strict=True)
        ]
        print(json.dumps({"folder": args.out, "tests": records}, indent=2))
        return 0
    families = Counter(test.family for test in tests)
    width = max(map(len, families))
    for family, count in families.items():
        print(f"{family:<{width}} {count:>7}")
    print(f"{len(tests)} tests in {args.out}")
    return 0
