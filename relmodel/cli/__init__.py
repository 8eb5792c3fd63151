"""The command line."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

from relmodel.base import inputs, memos
from relmodel.base.errors import RelmodelError
from relmodel.base.libraries import import_libraries
from relmodel.base.limits import COLLECT_AFTER
from relmodel.cli.commands import COMMANDS, VERSION, WITHOUT_POLARS, load, overview
from relmodel.cli.parser import Parser

_INTERRUPTED, _PIPE_CLOSED = 130, 141
#: In words. Pieces of stack come in powers of two, so just over one leaves as much again free.
_LARGE_FRAME = 1 << 16


def _dispatch(arguments: list[str]) -> int:
    first = arguments[0] if arguments else None
    if first in ("-h", "-help", "--help") or (first is None and sys.stdin.isatty()):
        print(overview())
        return 0 if first else 2
    if first in ("-version", "--version"):
        print(VERSION)
        return 0
    name = arguments.pop(0) if first in COMMANDS else "run"
    parser = Parser(f"relmodel {name}", description=COMMANDS[name], add_help=False)
    command = load(name, parser)
    args = parser.read(arguments)
    if name not in WITHOUT_POLARS:
        import_libraries()
    status: int = command.run(args)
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
    memos.open_lasting_run()
    # CPython maps more stack whenever a call passes its end, and unmaps it on the return: 1,200
    # times during our imports. The piece that it maps for one large frame has room for the rest.
    main.__code__ = main.__code__.replace(co_stacksize=_LARGE_FRAME)
    statuses.append(main())
    return statuses[0]


def main(arguments: Sequence[str] | None = None) -> int:
    # Our queries are too short for threads, which only slow the start; -j uses the other cores.
    for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with inputs.guarded(), memos.one_run():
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
