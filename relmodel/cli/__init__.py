"""The command line. Each command is a module here with `add_arguments` and `run`."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from relmodel import __version__
from relmodel.base import inputs
from relmodel.base.errors import RelmodelError
from relmodel.base.limits import COLLECT_AFTER
from relmodel.cli.parser import Parser

COMMANDS = {
    "run": "check tests against a model (the default command)",
    "explain": "show why an outcome is forbidden, or how it is reached",
    "query": "print a relation of the model in every candidate execution",
    "compare": "find the tests on which models differ",
    "lint": "find mistakes in a model, with no test",
    "plan": "print a model as Datalog rules, with a test's facts for clingo",
    "profile": "show what each definition and axiom of a model costs",
    "bench": "time variants of a model against each other",
    "generate": "write the tests of all critical cycles up to a size",
    "distinguish": "find a smallest test that tells two models apart",
    "coverage": "find the parts of a model that no test exercises, and write tests for them",
    "names": "list the sets and relations that an architecture predefines",
    "mapping": "check what LLVM makes of a test for an AMD GPU",
    "waits": "check the s_waitcnt instructions of a GCN listing",
    "races": "find data races in a NIR or DXIL kernel",
    "verify": "find failed assertions, races, memory errors and hangs in a C program",
    "examples": "copy out the bundled tests and models",
}
_VERSION = f"relmodel {__version__}"
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def _overview() -> str:
    lines = [f"  {name:<12} {summary}" for name, summary in COMMANDS.items()]
    return "\n".join([
        "usage: relmodel [COMMAND] [OPTIONS] ...", "",
        "A weak-memory model checker for cat models.", "", "commands:", *lines, "",
        "'relmodel COMMAND --help' lists a command's options.",
    ])  # fmt: skip


def _dispatch(arguments: list[str]) -> int:
    first = arguments[0] if arguments else None
    if first in ("-h", "-help", "--help") or (first is None and sys.stdin.isatty()):
        print(_overview())
        return 0 if first else 2
    if first in ("-version", "--version"):
        print(_VERSION)
        return 0
    name = arguments.pop(0) if first in COMMANDS else "run"
    command = import_module(f"{__name__}.{name}")
    parser = Parser(f"relmodel {name}", description=COMMANDS[name], add_help=False)
    parser.add_argument("-h", "-help", "--help", action="help", help="show this help")
    parser.add_argument("-version", "--version", action="version", version=_VERSION)
    command.add_arguments(parser)
    status: int = command.run(parser.read(arguments))
    sys.stdout.flush()
    return status


def script() -> int:
    """Run `main` as a process of its own."""

    def keep_imports(*_: object) -> None:
        gc.callbacks.remove(keep_imports)
        gc.freeze()

    def leave() -> None:
        if statuses:
            sys.stdout.flush()
            os._exit(statuses[0])

    # Searching polars and NumPy for garbage as they load, and taking them apart at the exit, would
    # be a quarter of a short run. Exit handlers that come later still run, before this one.
    statuses: list[int] = []
    atexit.register(leave)
    gc.set_threshold(COLLECT_AFTER)
    gc.callbacks.append(keep_imports)
    statuses.append(main())
    return statuses[0]


def main(arguments: Sequence[str] | None = None) -> int:
    # Our queries are too short for threads, which only slow the start; -j uses the other cores.
    for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with inputs.guarded():
            return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except RelmodelError as error:
        print(error, file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        print(f"error: {error.filename or 'output'}: {error.strerror}", file=sys.stderr)
        return 2
