"""The commands, by what they are for. Each is a module here with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
from importlib import import_module
from types import ModuleType

from relmodel import __version__

VERSION = f"relmodel {__version__}"
_GROUPS = {
    "check tests": {
        "run": "check tests against a model (the default command)",
        "explain": "show why an outcome is forbidden, or how it is reached",
        "query": "print a relation of the model in every candidate execution",
    },
    "write a model": {
        "lint": "find mistakes in a model, with no test",
        "names": "list the sets and relations that an architecture predefines",
        "generate": "write the tests of all critical cycles up to a size",
        "coverage": "find the parts of a model that no test exercises, and write tests for them",
        "plan": "print a model as Datalog rules, with a test's facts for clingo",
    },
    "compare models": {
        "compare": "find the tests on which models differ",
        "distinguish": "find a smallest test that tells two models apart, or prove them equivalent",
        "profile": "show what each definition and axiom of a model costs",
        "bench": "time variants of a model against each other",
    },
    "check real code": {
        "verify": "find failed assertions, races and hangs in a C program or a CUDA kernel",
        "races": "find data races in a NIR or DXIL kernel",
        "mapping": "check what LLVM makes of a test for an AMD GPU",
        "waits": "check the s_waitcnt instructions of a GCN listing",
    },
    "get started": {
        "examples": "copy out the bundled tests and models",
        "completion": "print a script that completes commands and options in a shell",
    },
}
COMMANDS = {name: summary for group in _GROUPS.values() for name, summary in group.items()}
#: These evaluate nothing, and start in half the time.
WITHOUT_POLARS = frozenset({"lint", "names", "generate", "waits", "examples", "completion"})


def overview() -> str:
    lines = ["usage: relmodel [COMMAND] [OPTIONS] ...", ""]
    lines += ["A weak-memory model checker for cat models.", ""]
    for purpose, group in _GROUPS.items():
        lines += [f"{purpose}:", *(f"  {name:<12} {text}" for name, text in group.items()), ""]
    return "\n".join([*lines, "'relmodel COMMAND --help' lists a command's options."])


def load(name: str, parser: argparse.ArgumentParser) -> ModuleType:
    """Return a command's module, having added its options to a parser that has none."""
    command = import_module(f"relmodel.cli.{name}")
    parser.add_argument("-h", "-help", "--help", action="help", help="show this help")
    parser.add_argument("-version", "--version", action="version", version=VERSION)
    command.add_arguments(parser)
    return command
