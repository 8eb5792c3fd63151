"""relmodel distinguish"""

from __future__ import annotations

import argparse
import json
import sys

from relmodel.base.errors import TimeLimitError
from relmodel.cli import options, output
from relmodel.cli.generate import add_writing
from relmodel.cli.progress import progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("forbidding", metavar="A", help="the model that is to forbid the outcome")
    parser.add_argument(
        "allowing", metavar="B",
        help="the model that is to allow it; either may have options: 'ptx -variant nvlitmus'",
    )  # fmt: skip
    add_writing(parser, folder_required=False)
    parser.add_argument(
        "--events", type=options.natural, default=6, metavar="N",
        help="the most accesses, fences and branches in a test (default 6)",
    )  # fmt: skip
    parser.add_argument(
        "--timeout", "-timeout", type=options.positive, metavar="SECONDS",
        help="stop then, and say how far the search came",
    )  # fmt: skip
    options.add_model_options(parser)


def run(args: argparse.Namespace) -> int:
    from relmodel.tools.synthesis.report import distinction_record, distinction_summary
    from relmodel.tools.synthesis.saving import save_tests
    from relmodel.tools.synthesis.search import distinguish

    args.model = [args.forbidding, args.allowing]
    forbidding, allowing = (options.model(x, args) for x in args.model)
    output.warn_of_twins(args.model, args)
    with progress(args.events) as update:
        found = distinguish(
            forbidding, allowing, args.arch, args.events,
            only=args.only, macros=options.macros(args), timeout=args.timeout, progress=update,
        )  # fmt: skip
    if args.format == "json":
        print(json.dumps(distinction_record(found), indent=2))
    elif found.test:
        # Standard output is then a .litmus file.
        print(found.test.text, end="", flush=True)
        print(distinction_summary(found), file=sys.stderr)
    else:
        print(distinction_summary(found))
    if found.test and args.out:
        (path,) = save_tests([found.test], args.out, force=args.force)
        print(f"wrote {path}", file=sys.stderr)
    return TimeLimitError.status if found.timed_out else 0
