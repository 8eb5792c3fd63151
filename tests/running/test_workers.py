"""Local processes and Dask workers, and what happens when they or the user stop."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from math import factorial

import pytest

import relmodel
from tests import families, random_inputs

psutil = pytest.importorskip("psutil")
RELMODEL = [sys.executable, "-m", "relmodel"]
COUNT = 400


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """A folder of tests, and each one's name and number of states."""
    folder = tmp_path_factory.mktemp("batch")
    for seed in range(COUNT):
        (folder / f"{seed:04}.litmus").write_text(random_inputs.litmus(seed, 7))
    return folder, [(x.test, len(x.states)) for x in relmodel.check_many(folder, "rvwmo")]


def start(*arguments, **options):
    command = [*RELMODEL, "--format", "json", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes, **options)


def summary(lines):
    return [(record["test"], len(record["states"])) for record in map(json.loads, lines)]


def workers_of(process):
    return [x for x in psutil.Process(process.pid).children() if "spawn_main" in str(x.cmdline())]


def test_a_local_worker_dies(batch):
    folder, expected = batch
    with start("-j2", folder) as process:
        lines = [process.stdout.readline()]
        workers_of(process)[0].kill()
        assert summary(lines + process.stdout.readlines()) == expected
    assert process.returncode == 0


@pytest.mark.parametrize("jobs", [0, 2])
def test_one_large_test_is_shared_out(monkeypatch, jobs):
    monkeypatch.setattr("relmodel.running.runner._WORTH_SHARING", 0.01)
    outcome = relmodel.check(relmodel.text(families.counter(6)), None, relmodel.Settings(jobs=jobs))
    assert outcome.states == {(6,): factorial(6)}


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_keeps_results_and_leaves_no_process(batch, tmp_path, jobs, stop):
    folder, expected = batch
    (tmp_path / "slow.litmus").write_text(families.counter(14))
    with start(f"-j{jobs}", folder, *[tmp_path / "slow.litmus"] * 2) as process:
        lines = [process.stdout.readline()]
        children = psutil.Process(process.pid).children()
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        lines += [line for line in process.stdout if line.endswith("\n")]
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert set(summary(lines)) <= set(expected)
    _, alive = psutil.wait_procs(children, timeout=20)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_a_closed_pipe_is_no_traceback(batch):
    with start(batch[0]) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""


def test_a_cluster_shares_no_files_and_survives_a_death(batch, tmp_path):
    pytest.importorskip("distributed")
    folder, expected = batch
    here, there = tmp_path / "client", tmp_path / "workers"
    here.mkdir()
    there.mkdir()
    (here / "mine.cat").write_text('include "part.cat"')
    (here / "part.cat").write_text('include "rvwmo.cat"')
    (there / "part.cat").write_text("empty _")
    address = tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def dask(*arguments):
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                *local,
                "--scheduler-file",
                address,
            ]
            process = subprocess.Popen(command, cwd=there, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", "0")
        workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        for worker in workers:
            assert any("Registered to" in line for line in worker.stderr)
        scheduler = json.loads(address.read_text())["address"]
        with start("--scheduler", scheduler, "-m", "mine.cat", folder, cwd=here) as process:
            lines = [process.stdout.readline()]
            workers[0].kill()
            assert summary(lines + process.stdout.readlines()) == expected
        assert process.returncode == 0
