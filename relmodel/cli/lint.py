"""relmodel lint"""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING

from relmodel.base.errors import RelmodelError
from relmodel.cli import options, output

if TYPE_CHECKING:
    from relmodel.cli.watching import Verdicts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="a .cat file or a bundled name")
    add("--arch", "-arch", metavar="A", help="know only this architecture's names (default: all)")
    add("--timeout", "-timeout", type=options.positive, metavar="SECONDS", help="for each model")
    options.add_model(parser)
    options.add_format(parser)
    add("--watch", action="store_true", help="run again whenever an input is saved")


def run(args: argparse.Namespace) -> int:
    if args.watch:
        from relmodel.cli.watching import repeat

        repeat(_once, args)
    return _once(args)


def _once(args: argparse.Namespace, verdicts: Verdicts | None = None) -> int:
    from relmodel.tools.lint.findings import lint
    from relmodel.tools.lint.report import record, summary, text

    printer = output.Printer(args)
    specifications = [*args.models, *args.model] or [None]
    models = options.loadable_models(specifications, args)
    for specification in specifications:
        try:
            model = models.get(specification) or options.model(specification, args)
            macros = options.macros(args)
            report = lint(model, args.arch, macros=macros, timeout=args.timeout)
        except RelmodelError as error:
            printer.failure(error, model=specification or "")
        else:
            printer.result(partial(text, report), partial(record, report), report.status)
            if verdicts:
                messages = (x.message for x in report.diagnostics)
                verdicts.note_findings(specification or report.model, summary(report), messages)
    return printer.status
