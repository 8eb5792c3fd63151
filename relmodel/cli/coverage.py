"""relmodel coverage"""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path

from relmodel.base.errors import InputError
from relmodel.cli import options, output
from relmodel.cli.generate import ARCHITECTURES, add_only_and_force
from relmodel.cli.progress import progress
from relmodel.running.wording import counted

#: Enough for IRIW and for two threads with fences. Each further event costs several times more.
_EVENTS = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tests", nargs="*", metavar="TEST", help="a test, a folder or an @index")
    options.add_model(parser)
    add("--fill", metavar="FOLDER", help="write a smallest test for each mutant that survives")
    add(
        "--events", type=options.natural, metavar="N",
        help=f"the most accesses, fences and branches in such a test (default {_EVENTS})",
    )  # fmt: skip
    add("--arch", "-arch", help=f"{ARCHITECTURES} (default: that of the tests)")
    add_only_and_force(parser)
    add("--minimal", metavar="FILE", help="write an index of few tests that notice as much")
    add("--html", metavar="FILE", help="write the model's text, annotated")
    options.add_limits(parser)
    options.add_format(parser)


def run(args: argparse.Namespace) -> int:
    from relmodel.tools.coverage import report
    from relmodel.tools.coverage.api import coverage
    from relmodel.tools.synthesis.saving import path_of, save_tests

    if not args.fill and (args.events is not None or args.only):
        raise InputError("--events and --only are for --fill")
    model, tests = options.one_model(args), options.tests(args.tests)
    # An index may have an index's name, which is refused for any other output.
    is_index = os.path.basename(args.minimal or "").startswith("@")
    output.check_paths([args.html, None if is_index else args.minimal], tests, [model])
    _check_targets(args, report.INDEX_HEADING)
    events = _EVENTS if args.events is None else args.events
    with progress() as update:
        found = coverage(
            model, tests, fill=events if args.fill else None, architecture=args.arch,
            only=args.only, minimal=bool(args.minimal), settings=options.settings(args),
            macros=options.macros(args), progress=update,
        )  # fmt: skip
    output.Printer(args).errors(str(failure.error) for failure in found.failures)
    few = None
    if found.minimal is not None:
        few = [x if isinstance(x, str) else str(path_of(x, args.fill)) for x in found.minimal]
    if args.format == "json":
        print(json.dumps(report.coverage_record(found, few), indent=2))
    else:
        print(report.coverage_text(found), end="", flush=True)
    if args.fill:
        save_tests(found.new_tests, args.fill, force=args.force)
        print(f"wrote {counted(len(found.new_tests), 'test')} in {args.fill}", file=sys.stderr)
    if few is not None:
        output.write(args.minimal, report.index_text(few, args.minimal))
        print(f"wrote an index of {counted(len(few), 'file')} to {args.minimal}", file=sys.stderr)
    if args.html:
        from relmodel.tools.coverage.page import coverage_html

        output.write(args.html, coverage_html(found))
    return found.status


def _check_targets(args: argparse.Namespace, heading: str) -> None:
    """Refuse before the search what could only be refused after it."""
    if args.fill and os.path.lexists(args.fill) and not os.path.isdir(args.fill):
        raise InputError(f"{args.fill} is not a folder")
    if args.minimal and os.path.isfile(args.minimal) and not args.force:
        if (old := Path(args.minimal).read_bytes()) and not old.startswith(heading.encode()):
            raise InputError(f"{args.minimal} holds something else; overwrite it with --force")
