"""One timed run of a model, in a new process, which has no warm caches."""

from __future__ import annotations

import os
import pickle
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from relmodel.base.errors import LimitError
from relmodel.base.source import Source
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.running.api import check_all
from relmodel.running.loading import Item
from relmodel.running.rows import Row, row_of
from relmodel.tools.profile.accounts import warm_up


class Sample(NamedTuple):
    """One run of all the tests, without the start of Python and its imports."""

    model: str
    repeat: int
    seconds: float
    cpu_seconds: float
    #: The most memory that the process held; 0 where the system does not tell.
    peak_bytes: int


def measured(
    name: str, items: Sequence[Item], model: Model, settings: Settings, macros: Source | None
) -> tuple[Sample, list[Row]]:
    job = pickle.dumps((name, items, model, settings, macros))
    # Unlike multiprocessing, this does not run the caller's main module again.
    command = [sys.executable, "-P", "-c", f"from {__name__} import _measure; _measure()"]
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"PYTHONPATH": search_path, "POLARS_MAX_THREADS": "1"}
    done = subprocess.run(command, input=job, capture_output=True, env=environment)
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise LimitError(f"the run of {name} ended with status {done.returncode} {last_words}")
    return pickle.loads(done.stdout)  # type: ignore[no-any-return]


def _measure() -> None:
    name, items, model, settings, macros = pickle.load(sys.stdin.buffer)
    warm_up(items)
    began, cpu_began = time.perf_counter(), time.process_time()
    results = [result for (result,) in check_all(items, [model], settings, macros)]
    seconds = time.perf_counter() - began, time.process_time() - cpu_began
    sample = Sample(name, 0, *seconds, _peak_bytes())
    rows = [
        row_of(result, position, name)
        for _, of_one_file in groupby(results, lambda result: result.file)
        for position, result in enumerate(of_one_file)
    ]
    pickle.dump((sample, rows), sys.stdout.buffer)


def _peak_bytes() -> int:
    # On Linux, getrusage also counts the parent's size at the time of the fork.
    with suppress(OSError):
        if peak := re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes()):
            return int(peak[1]) * 1024
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 0
