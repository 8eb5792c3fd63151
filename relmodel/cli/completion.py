"""relmodel completion"""

from __future__ import annotations

import argparse

import shtab

from relmodel.cli import commands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(args: argparse.Namespace) -> int:
    whole = argparse.ArgumentParser("relmodel")
    subcommands = whole.add_subparsers()
    for name, summary in commands.COMMANDS.items():
        parser = subcommands.add_parser(name, help=summary, add_help=False)
        commands.load(name, parser)
        for action in parser._actions:
            # Nearly every value that is not a number or one of a list names a file.
            if action.nargs != 0 and not action.choices and not action.type:
                action.complete = shtab.FILE  # type: ignore[attr-defined]
    print(shtab.complete(whole, args.shell))
    return 0
