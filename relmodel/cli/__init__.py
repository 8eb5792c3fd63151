"""The command line."""

from __future__ import annotations

import argparse
import gc
import sys


def main() -> int:
    parser = argparse.ArgumentParser(prog="relmodel", allow_abbrev=False)
    parser.add_argument("tests", nargs="+")
    parser.add_argument("-m", "-model", "--model")
    parser.add_argument("-I", action="append", default=[])
    parser.add_argument("-variant", action="append", default=[])
    parser.add_argument("-bell")
    parser.add_argument("-macros")
    parser.add_argument("-conf")
    parser.add_argument("-unroll", type=int)
    parser.add_argument("--verdict-only", action="store_true")
    args = parser.parse_args(sys.argv[2:] if sys.argv[1:2] == ["run"] else sys.argv[1:])
    gc.set_threshold(200_000, 50, 50)
    from relmodel import api
    from relmodel.cat.library import Library
    from relmodel.engine.outcome import Failure
    from relmodel.engine.settings import Settings
    from relmodel.errors import RelmodelError
    from relmodel.report.log import block

    try:
        if args.conf:
            for line in Library(args.I).find(args.conf).text.splitlines():
                key, _, value = line.partition(" ")
                if key in ("model", "bell", "macros"):
                    setattr(args, key, getattr(args, key) or value)
                elif key == "variant":
                    args.variant.append(value)
        model = api.load_model(args.model, include=args.I, bell=args.bell, variants=args.variant)
        macros = model.library.find(args.macros) if args.macros else None
    except RelmodelError as error:
        print(error, file=sys.stderr)
        return error.status
    status, settings = 0, Settings(args.unroll, verdict_only=args.verdict_only)
    for (result,) in api.check_all(args.tests, [model], settings, macros):
        status = max(status, result.status)
        if isinstance(result, Failure):
            print(result.error, file=sys.stderr)
        else:
            sys.stdout.write(block(result))
    return status
