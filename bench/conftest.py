import os
import shutil
import subprocess
import sys

import pytest

from tests import families, random_inputs

RELMODEL = [sys.executable, "-m", "relmodel", "run"]


def one_core():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def execute(command, pin=True):
    """Run a command to its end, and return its peak memory in MiB."""
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, preexec_fn=one_core if pin else None
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


@pytest.fixture
def timed(benchmark):
    """Time a command in fresh processes, so that no run gains from an earlier one."""

    def run(command, pin=True):
        benchmark.extra_info["peak MiB"] = benchmark.pedantic(execute, (command, pin), rounds=3)

    return run


@pytest.fixture(params=["relmodel", "herd7"])
def checker(request):
    if request.param == "relmodel":
        return RELMODEL
    return [shutil.which("herd7") or pytest.skip("herd7 is not on PATH")]


@pytest.fixture(scope="session")
def workloads(tmp_path_factory):
    """Lists of files, by name."""
    texts = {
        "one small test": [families.store_ring(2)],
        "1,000 tests": [random_inputs.litmus(seed, 6) for seed in range(1000)],
        "10,000 tests": [random_inputs.litmus(seed, 6) for seed in range(10_000)],
        "4,096 states": [families.store_ring(12)],
        "20,160 executions": [families.writers(6)],
        "5 atomic increments": [families.counter(5)],
        "16 atomic increments": [families.counter(16)],
        "8 different additions": [families.adders(8)],
        "1,000 events": [families.padded(250)],
    }
    files = {}
    for name, tests in texts.items():
        folder = tmp_path_factory.mktemp("workload")
        files[name] = [folder / f"{i}.litmus" for i in range(len(tests))]
        for path, text in zip(files[name], tests, strict=True):
            path.write_text(text)
    return files
