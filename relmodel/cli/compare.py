"""relmodel compare"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError
from relmodel.cli import options, output
from relmodel.cli.progress import progress

if TYPE_CHECKING:
    from relmodel.cli.watching import Verdicts
    from relmodel.tools.compare.campaign import Campaign
    from relmodel.tools.compare.expectations import Expectations

_CAMPAIGN_SUFFIXES = (".yaml", ".yml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "tests", nargs="+", metavar="TEST", help="a file, a folder, an @index, or one campaign.yaml"
    )
    options.add_model(parser)
    options.add_limits(parser)
    options.add_workers(parser)
    options.add_format(parser)
    add(
        "--expect", action="append", default=[], metavar="[MODEL=]FILE",
        help="a herd7 kinds file or a log; exit with 1 if a result differs from it",
    )  # fmt: skip
    add("--all", action="store_true", help="also list the tests on which the models agree")
    add("--out", metavar="FOLDER", help="keep results here, and reuse those that it has")
    add("--csv", metavar="FILE", help="write a row for each test and model")
    add("--html", metavar="FILE", help="write a page that shows each difference")
    add(
        "--explanations", type=options.natural, metavar="N",
        help="how many differences the page explains in full (default: 20, or 1 for 200 results)",
    )  # fmt: skip
    add(
        "--pictures", type=options.natural, metavar="N",
        help="how many explanations of the page to draw (default 100)",
    )  # fmt: skip
    add("--watch", action="store_true", help="run again whenever an input is saved")


def run(args: argparse.Namespace) -> int:
    if args.watch:
        from relmodel.cli.watching import repeat

        repeat(_once, args)
    return _once(args)


def _once(args: argparse.Namespace, verdicts: Verdicts | None = None) -> int:
    from relmodel.tools.compare import report

    campaign = _campaign(args)
    output.check_paths([campaign.csv, campaign.html], campaign.tests, campaign.models.values())
    output.warn_of_twins(args.model, args)
    with progress() as update:
        found = campaign.run(update)
    if verdicts:
        for row in found.rows:
            verdicts.note_row(row, names_model=len(found.models) > 1)
    everything = args.all or not (campaign.expect or len(campaign.models) > 1)
    stored = f"{found.reused:,} of {len(found.rows):,} results were already stored\n"
    printer = output.Printer(args)
    printer.errors(row.message for row in found.rows if not row.ok)
    printer.result(
        lambda: report.text(found, everything) + (stored if campaign.out else ""),
        lambda: report.record(found),
        found.status,
    )
    has_results = any(row.ok for row in found.rows)
    if campaign.csv:
        output.write(campaign.csv, report.comparison_csv(found), has_results=has_results)
    if campaign.html:
        from relmodel.tools.compare.page import comparison_html

        with progress() as update:
            page = comparison_html(found, args.pictures, update, explanations=args.explanations)
        output.write(campaign.html, page, has_results=has_results)
    return printer.status


def _campaign(args: argparse.Namespace) -> Campaign:
    from relmodel.tools.compare.campaign import Campaign
    from relmodel.tools.compare.matrix import named_models

    if any(name.lower().endswith(_CAMPAIGN_SUFFIXES) for name in args.tests):
        campaign = _from_yaml(args)
    else:
        models, tests = named_models(options.models(args)), options.tests(args.tests)
        campaign = Campaign(models, tests, options.settings(args), options.macros(args), {})
    return replace(
        campaign,
        expect={**campaign.expect, **_expectations(args, list(campaign.models))},
        out=args.out or campaign.out,
        csv=args.csv or campaign.csv,
        html=args.html or campaign.html,
    )


def _from_yaml(args: argparse.Namespace) -> Campaign:
    """Limits on the command line come before the campaign's."""
    from relmodel.tools.compare.campaign import read_campaign

    if len(args.tests) > 1 or options.has_model_options(args):
        raise InputError("a campaign names its own tests and models, with their options")
    campaign = read_campaign(args.tests[0])
    for warning in campaign.warnings:
        print(warning, file=sys.stderr)
    return replace(campaign, settings=replace(campaign.settings, **options.given_settings(args)))


def _expectations(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Expectations]:
    from relmodel.tools.compare.logs import read_expectations

    # A model goes by its name, or by what followed its -m. Either may hold an equals sign.
    known = dict(zip(args.model, names, strict=False)) | {name: name for name in names}
    files: dict[str | None, str] = {}
    for argument in args.expect:
        owner, file = None, argument
        if "=" in argument and not os.path.exists(argument):
            prefix = max((x for x in known if argument.startswith(f"{x}=")), key=len, default=None)
            if prefix is None:
                message = f"no such file, and the models are {', '.join(names)}"
                raise InputError(f"--expect {argument}: {message}")
            owner, file = known[prefix], argument.removeprefix(f"{prefix}=")
        if owner in files:
            raise InputError(f"--expect is given twice for {owner or 'all models'}")
        files[owner] = file
    read = {owner: read_expectations(file) for owner, file in files.items()}
    return {name: found for name in names if (found := read.get(name) or read.get(None))}
