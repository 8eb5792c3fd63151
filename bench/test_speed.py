"""Times each workload in fresh processes, so that no run gains from an earlier one."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from bench import inputs
from bench.workloads import TABLES

#: The peers take far longer, and so vary less.
ROUNDS = {"command": 2, "python": 2, "peer": 1}
CASES = [
    pytest.param(table, workload, side, id=f"{table}: {workload.name}: {side}")
    for table, workloads in TABLES.items()
    for workload in workloads
    for side in ("command", "python", "peer")
    if getattr(workload, side)
]


def execute(command, folder, cores):
    """Run a command to its end, and return its status and its peak memory in MiB."""

    def pin():
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, preexec_fn=pin)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def peer_command(line, folder):
    """The peers take files, and no folders."""
    program, *arguments = shlex.split(line)
    words = [shutil.which(program) or pytest.skip(f"{program} is not on PATH")]
    for word in arguments:
        words += sorted((folder / word).glob("*.litmus")) or [word]
    return words


@pytest.mark.parametrize(("table", "workload", "side"), CASES)
def test_speed(benchmark, folder, table, workload, side):
    for word in shlex.split(f"{workload.command} {workload.peer}"):
        inputs.write(word, folder)
    if side == "command":
        command = [sys.executable, "-m", "relmodel", *shlex.split(workload.command)]
    elif side == "python":
        command = [sys.executable, "-c", f"import relmodel; {workload.python}"]
    else:
        command = peer_command(workload.peer, folder)
    benchmark.group = workload.name
    arguments = command, folder, workload.cores
    status, memory = benchmark.pedantic(execute, arguments, rounds=ROUNDS[side])
    benchmark.extra_info.update(table=table, side=side, memory=memory)
    assert side == "peer" or status == 0
