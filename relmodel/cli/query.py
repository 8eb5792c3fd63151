"""relmodel query"""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError, LimitError, RelmodelError
from relmodel.base.source import Source
from relmodel.cli import options, output

if TYPE_CHECKING:
    import polars as pl

    from relmodel.tools.executions.api import Executions

#: Rows are printed in batches of this many candidates, so that the first come soon.
_CANDIDATES = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("expression", metavar="EXPR", help="a name of the model, or a cat expression in its scope")
    add("tests", nargs="+", metavar="TEST", help="a file, a folder, an @index, or - for stdin")
    options.add_model(parser)
    options.add_limits(parser)
    options.add_format(parser, "table", "csv", "json", "parquet")
    add("--allowed", action="store_true", help="only the executions that the model allows")
    add("--condition", action="store_true", help="only those that meet the test's condition")
    add("-o", "--output", metavar="FILE", help="write the rows here")


def run(args: argparse.Namespace) -> int:
    from relmodel.cat.parser import parse_expression
    from relmodel.tools.executions.api import stream_executions

    if args.format == "parquet" and not args.output and sys.stdout.isatty():
        raise InputError("Parquet is not for a terminal; -o FILE names a file")
    # A malformed expression is worth knowing before any search. Dartagnan's grammar is the wider.
    parse_expression(Source("<expression>", args.expression), dartagnan=True)
    model, settings = options.one_model(args), options.settings(args)
    tests, macros = options.tests(args.tests), options.macros(args)
    output.check_paths([args.output], tests, [model])
    batches = stream_executions(
        tests, model, settings, macros,
        allowed=args.allowed, condition=args.condition, size=_CANDIDATES,
    )  # fmt: skip
    # Errors stay out of the rows, whatever their format.
    printer = output.Printer(argparse.Namespace(format="text"))
    parts = _parts(batches, args.expression, printer)
    if args.format == "parquet":
        _write_parquet(parts, args.output, settings.memory)
    else:
        _print(parts, args.format, args.output)
    return printer.status


def _parts(
    batches: Iterable[Executions], expression: str, printer: output.Printer
) -> Iterator[pl.DataFrame]:
    from relmodel.tools.executions.report import readable

    for batch in batches:
        for failure in batch.failures:
            printer.failure(failure.error)
        if batch.events.is_empty() and len(batch.failures) == len(batch.tests):
            continue
        try:
            yield readable(batch, expression)
        except RelmodelError as error:
            printer.failure(error)


def _print(parts: Iterable[pl.DataFrame], format_: str, path: str | None) -> None:
    from relmodel.tools.executions.report import as_csv, as_table

    with ExitStack() as stack:
        log = output.Log(path, stack)
        for number, edges in enumerate(parts):
            log.start()
            if format_ == "csv":
                sys.stdout.write(as_csv(edges, header=not number))
            elif format_ == "json":
                sys.stdout.write(edges.write_ndjson())
            elif not number or not edges.is_empty():
                sys.stdout.write(("\n" if number else "") + as_table(edges))


def _write_parquet(parts: Iterable[pl.DataFrame], path: str | None, memory: int) -> None:
    import polars as pl

    from relmodel.base.writing import write_atomically

    held, size = [], 0.0
    for edges in parts:
        held.append(edges)
        size += edges.estimated_size()
        # The file is made in memory too.
        if size > memory / 2:
            raise LimitError("the rows would pass the memory limit; CSV and JSON have no limit")
    if held:
        pl.concat(held).write_parquet(data := io.BytesIO())
        if path:
            write_atomically(path, data.getvalue())
        else:
            sys.stdout.buffer.write(data.getvalue())
