"""relmodel examples"""

from __future__ import annotations

import argparse

from relmodel.base.files import copy_examples


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", help="gets the folders cat and litmus")


def run(args: argparse.Namespace) -> int:
    written, kept = copy_examples(args.folder)
    print(f"wrote {len(written)} files under {args.folder}")
    for path in kept:
        print(f"kept your own {path}")
    return 0
