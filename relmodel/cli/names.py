"""`relmodel names`: what an architecture predefines."""

from __future__ import annotations

import argparse
import json

from relmodel.cli import options

_HEADINGS = {"set": "Sets", "relation": "Relations", "library": "Defined in stdlib.cat"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("architecture", metavar="ARCH", help="a test's first word, such as RISCV")
    options.add_format(parser)


def run(args: argparse.Namespace) -> int:
    from relmodel.tools.names import predefined_names

    names = predefined_names(args.architecture)
    if args.format == "json":
        print(json.dumps([name._asdict() for name in names], indent=2))
        return 0
    width = max(len(name.name) for name in names)
    sections = [
        "\n".join(
            [heading, *(f"  {x.name:<{width}}  {x.meaning}" for x in names if x.kind == kind)]
        )
        for kind, heading in _HEADINGS.items()
    ]
    print("\n\n".join(sections))
    return 0
