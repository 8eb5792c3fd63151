"""relmodel lint"""

from __future__ import annotations

import argparse
import sys

from relmodel.cli import options
from relmodel.errors import RelmodelError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="a .cat file or a bundled name")
    add("--arch", "-arch", metavar="A", help="know only this architecture's names (default: all)")
    options.add_model(parser)
    options.add_format(parser)


def run(args: argparse.Namespace) -> int:
    import json

    from relmodel.analysis.lint import lint
    from relmodel.report.lint import text

    status = 0
    for specification in [*args.models, *args.model] or [None]:
        try:
            report = lint(options.model(specification, args), args.arch)
        except RelmodelError as error:
            print(error, file=sys.stderr)
            status = max(status, error.status)
            continue
        status = max(status, report.status)
        is_json = args.format == "json"
        sys.stdout.write(json.dumps(report.to_json()) + "\n" if is_json else text(report))
    return status
