"""How `run` prints each result."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable

from relmodel.base.errors import describe
from relmodel.cli.output import Printer
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.running import log, nvlitmus
from relmodel.running.configuration import Reporting
from relmodel.running.judge import judge
from relmodel.running.results import record


def report(
    result: Result, args: argparse.Namespace, reporting: Reporting, printer: Printer
) -> None:
    if isinstance(result, Failure):
        printer.failure(result.error, test=result.test, file=result.file, model=result.model)
        return
    mismatch = judge(result) if args.judge and not result.open_loop else None
    status = 1 if mismatch else result.status
    printer.result(lambda: _block(result, args, reporting), lambda: record(result), status)
    if result.open_loop:
        printer.errors([str(result.inconclusive)])
    if mismatch:
        print(describe(result.file, mismatch, None), file=sys.stderr)


def _block(outcome: Outcome, args: argparse.Namespace, reporting: Reporting) -> Iterable[str]:
    if args.format != "log":
        return ""
    if outcome.conditions and not outcome.conditions[0].name:
        return log.block(outcome, reporting.hexa, reporting.bad_flag)
    return nvlitmus.block(outcome, args.quiet)
