"""relmodel distinguish"""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from relmodel.base.errors import InputError, TimeLimitError, UnsupportedError
from relmodel.cli import options, output
from relmodel.cli.generate import add_writing
from relmodel.cli.progress import progress

if TYPE_CHECKING:
    from relmodel.engine.model import Model
    from relmodel.tools.synthesis.search import DistinguishingTest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("forbidding", metavar="A", help="the model that is to forbid the outcome")
    parser.add_argument(
        "allowing", metavar="B", nargs="?",
        help="the model that is to allow it; either may have options: 'ptx -variant nvlitmus'",
    )  # fmt: skip
    parser.add_argument(
        "--both", action="store_true",
        help="look both ways round, and first try for a proof that holds at every size",
    )  # fmt: skip
    parser.add_argument(
        "--relations", nargs=2, metavar=("X", "Y"),
        help="ask that of two expressions in the model A, and give no B",
    )  # fmt: skip
    add_writing(parser, folder_required=False)
    parser.add_argument(
        "--events", type=options.natural, default=6, metavar="N",
        help="the most accesses, fences and branches in a test (default 6); 0 for proofs alone",
    )  # fmt: skip
    parser.add_argument(
        "--timeout", "-timeout", type=options.positive, metavar="SECONDS",
        help="stop then, and say how far the search came",
    )  # fmt: skip
    options.add_model_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.relations and args.allowing is not None:
        raise InputError("--relations compares two expressions in one model, so give just one")
    if not args.relations and args.allowing is None:
        raise InputError("give two models, or one model and --relations X Y")
    args.model = [args.forbidding] if args.relations else [args.forbidding, args.allowing]
    models = [options.model(x, args) for x in args.model]
    output.warn_of_twins(args.model, args)
    given = {"only": args.only, "macros": options.macros(args), "timeout": args.timeout}
    ask = _both_ways if args.both or args.relations else _one_way
    return ask(models, given, args)


def _one_way(models: list[Model], given: dict[str, Any], args: argparse.Namespace) -> int:
    from relmodel.tools.synthesis.report import distinction_record, distinction_summary
    from relmodel.tools.synthesis.search import distinguish

    with progress(args.events) as update:
        found = distinguish(models[0], models[1], args.arch, args.events, progress=update, **given)
    tests = [found.test] if found.test else []
    _print(distinction_record(found), distinction_summary(found), tests, args)
    return TimeLimitError.status if found.timed_out else 0


def _both_ways(models: list[Model], given: dict[str, Any], args: argparse.Namespace) -> int:
    from relmodel.tools.proofs.api import distinguish_both, distinguish_relations
    from relmodel.tools.proofs.report import equivalence_record, equivalence_summary

    if args.relations:
        ask = partial(distinguish_relations, models[0], args.relations[0], args.relations[1])
    else:
        ask = partial(distinguish_both, models[0], models[1])
    with progress(args.events) as update:
        found = ask(args.arch, args.events, progress=update, **given)
    _print(equivalence_record(found), equivalence_summary(found), found.tests, args)
    if found.refusals:
        return UnsupportedError.status
    return TimeLimitError.status if found.timed_out else 0


def _print(
    record: object, summary: str, tests: list[DistinguishingTest], args: argparse.Namespace
) -> None:
    from relmodel.tools.synthesis.saving import save_tests

    if args.format == "json":
        print(json.dumps(record, indent=2))
    elif tests:
        # With one test, standard output is then a .litmus file.
        print("\n".join(test.text for test in tests), end="", flush=True)
        print(summary, file=sys.stderr)
    else:
        print(summary)
    if tests and args.out:
        # A name keeps only the letters and digits of the models' names, so two may be the same.
        if len(tests) == 2 and tests[0].name == tests[1].name:
            tests = [tests[0], replace(tests[1], name=f"{tests[1].name}-converse")]
        for path in save_tests(tests, args.out, force=args.force):
            print(f"wrote {path}", file=sys.stderr)
