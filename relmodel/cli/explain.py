"""relmodel explain"""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from relmodel.cli import options
from relmodel.errors import InputError, RelmodelError

if TYPE_CHECKING:
    from relmodel.analysis.explanation import Explanation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tests", nargs="+", metavar="TEST", help="a file, a folder, an @index, or - for stdin")
    options.add_model(parser)
    options.add_limits(parser)
    options.add_format(parser)
    add("--state", metavar="'x=1; 0:r1=0'", help="explain this final state, not the condition")
    add("--row", type=options.natural, metavar="N", help="only the N-th test, counting from 1")
    add(
        "--show", action="append", default=[], metavar="A,B",
        help="add these sets or relations of the model",
    )  # fmt: skip
    add("--svg", metavar="FILE", help="draw the execution; needs Graphviz")
    add("--dot", metavar="FILE", help="write the picture for Graphviz")
    add(
        "--picture", type=options.natural, default=1, metavar="N",
        help="which to draw, if there are several: rejections, flags, then witnesses",
    )  # fmt: skip


def run(args: argparse.Namespace) -> int:
    from relmodel.analysis.explain import explain
    from relmodel.loading import options_for, read_tests

    model, settings = options.one_model(args), options.settings(args)
    inputs = options.tests(args.tests)
    for output in filter(None, [args.svg, args.dot]):
        options.refuse_to_overwrite(output, inputs, [model])
    tests = list(read_tests(inputs, options_for(model, options.macros(args))))
    if args.row is not None:
        if not 1 <= args.row <= len(tests):
            raise InputError(f"--row {args.row}: the tests are numbered 1 to {len(tests)}")
        tests = [tests[args.row - 1]]
    if (args.svg or args.dot) and len(tests) != 1:
        raise InputError(f"a picture is of one test, and there are {len(tests)}; --row N picks one")
    show = [name for names in args.show for name in names.replace(",", " ").split()]
    status, errors, printed = 0, set[str](), False
    for test in tests:
        try:
            explanation = explain(test, model, settings, show, args.state)
        except RelmodelError as error:
            status = max(status, error.status)
            # A mistake in the model fails every test, and is worth saying once.
            if str(error) not in errors:
                errors.add(str(error))
                print(error, file=sys.stderr)
            continue
        _write(explanation, args, separate=printed)
        printed = True
    return status


def _write(explanation: Explanation, args: argparse.Namespace, *, separate: bool) -> None:
    import json
    from pathlib import Path

    from relmodel.report import graph
    from relmodel.report.explanation import text

    if args.format == "json":
        print(json.dumps(explanation.to_json()), flush=True)
    else:
        print("\n" * separate + text(explanation), end="", flush=True)
    for name, draw in ((args.dot, graph.dot), (args.svg, graph.svg)):
        if name:
            picture = draw(explanation, args.picture - 1)
            Path(name).write_text(picture, encoding="utf-8", errors="replace")
