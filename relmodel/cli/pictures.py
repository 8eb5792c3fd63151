"""`run`'s folder of pictures, with a .dot file for each test."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Iterable
from pathlib import PurePath
from typing import TYPE_CHECKING

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, describe
from relmodel.cli import options, output

if TYPE_CHECKING:
    from relmodel.base.source import Source
    from relmodel.engine.model import Model
    from relmodel.engine.settings import Settings
    from relmodel.program.litmus import Test
    from relmodel.running.configuration import Drawing
    from relmodel.running.loading import TestLike

#: In bytes, with room for a number and a suffix.
_LONGEST_NAME = 200


def folder(args: argparse.Namespace) -> str | None:
    """Return what -o names, if that is herd7's folder for pictures and not a file for the log."""
    path: str | None = args.output
    if path == "-":
        raise UnsupportedError("herd7's option '-o -'; name a folder for pictures, or a file")
    if not path:
        return None
    if not (path.endswith("/") or os.path.isdir(path) or args.show not in (None, "none")):
        return None
    if os.path.exists(path.rstrip("/")) and not os.path.isdir(path):
        raise InputError(f"pictures go into a folder, and {path} is a file")
    return path


def drawing(args: argparse.Namespace, folder: str | None) -> Drawing | None:
    """Return what to draw, if anything. As in herd7, that takes both -show and a folder."""
    if not folder:
        if args.show not in (None, "none") or args.drawn:
            _warn("nothing is drawn without -show and -o FOLDER")
        return None
    wanted = options.drawing(args)
    if wanted.show == "none" and not args.show:
        _warn(f"{folder} is a folder, so it is for pictures, but nothing is drawn without -show")
    return None if wanted.show == "none" else wanted


def write(
    folder: str,
    drawing: Drawing,
    tests: Iterable[TestLike],
    model: Model,
    settings: Settings,
    macros: Source | None,
    printer: output.Printer,
) -> None:
    from relmodel.engine.outcome import Failure
    from relmodel.running.loading import options_for, read_tests
    from relmodel.tools.executions.names import Names
    from relmodel.tools.executions.pictures import draw

    # Some file systems ignore case.
    names = Names("-", str.casefold)
    for drawn in draw(read_tests(tests, options_for(model, macros)), model, settings, drawing):
        try:
            if isinstance(drawn, Failure):
                raise drawn.error
            path = os.path.join(folder, names.fresh(_stem(drawn.test)) + ".dot")
            output.check_paths([path], ())
            output.write(path, drawn.dot)
        except RelmodelError as error:
            # The log has had its say on this test, so this goes to standard error alone.
            printer.errors([str(error)])
            printer.status = max(printer.status, error.status)
        else:
            lacks = (f"-doshow: the model has no '{name}' to draw" for name in drawn.missing)
            printer.errors(describe("warning", message, None) for message in lacks)


def _stem(test: Test) -> str:
    """Name a picture after its .litmus file, as herd7 does, or else after its test."""
    file = PurePath(test.span.source.name)
    name = file.stem if file.suffix.lower() == ".litmus" else test.name
    safe = re.sub(r"^[.-]|[^\w.+-]", "_", name)
    return safe.encode()[:_LONGEST_NAME].decode(errors="ignore") or "_"


def _warn(message: str) -> None:
    print(describe("warning", message, None), file=sys.stderr)
