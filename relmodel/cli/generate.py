"""relmodel generate"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from itertools import islice

from relmodel.base.errors import LimitError
from relmodel.cli import options


def add_writing(parser: argparse.ArgumentParser, folder_required: bool) -> None:
    """Add the options of the commands that make up tests."""
    parser.add_argument(
        "--arch", "-arch", required=True, help="X86, X86_64, RISCV, AArch64, ARM, PPC, C or PTX"
    )
    parser.add_argument(
        "--only", type=lambda text: options.words([text]), action="extend", metavar="A,B",
        help="use only these fences, dependencies and annotations beside plain accesses",
    )  # fmt: skip
    parser.add_argument(
        "--out", "-o", required=folder_required, metavar="FOLDER", help="write .litmus files here"
    )
    parser.add_argument("--force", action="store_true", help="overwrite files that differ")
    options.add_format(parser)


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


def run(args: argparse.Namespace) -> int:
    from relmodel.tools.synthesis.cycles import generate
    from relmodel.tools.synthesis.saving import save_tests

    tests = list(islice(generate(args.arch, args.size, args.only), min(args.limit, 2**31) + 1))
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
