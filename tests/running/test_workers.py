"""Local processes and Dask workers, and what happens when they or the user stop."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import ExitStack
from math import factorial
from types import SimpleNamespace

import pytest

import relmodel
from relmodel.running import distributed, workers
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
    monkeypatch.setattr("relmodel.running.units.WORTH_SHARING", 0.01)
    outcome = relmodel.check(relmodel.text(families.counter(6)), None, relmodel.Settings(jobs=jobs))
    assert outcome.states == {(6,): factorial(6)}


def test_shares_without_an_execution_still_give_the_reason(monkeypatch):
    monkeypatch.setattr("relmodel.running.units.WORTH_SHARING", 1e-9)
    test = "BPF t\n{ int x; 0:r8=x; }\nP0;\nr1 = *(u32 *)(r8 + 4);\nexists (0:r1=0)"
    with pytest.raises(relmodel.InputError, match="outside the variable"):
        relmodel.check(relmodel.text(test), None, relmodel.Settings(jobs=2))


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_keeps_results_and_leaves_no_process(batch, tmp_path, jobs, stop):
    folder, expected = batch
    (tmp_path / "slow.litmus").write_text(families.adders(14))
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


def test_windows_allows_a_pool_61_processes(monkeypatch):
    monkeypatch.setattr(workers, "_local_pool", lambda count: count)
    assert workers.Pool(128).count == 128
    monkeypatch.setattr(workers, "sys", SimpleNamespace(platform="win32"))
    assert workers.Pool(128).count == 61


@pytest.mark.usefixtures("here")
def test_an_interruption_misplaces_no_stored_result(monkeypatch):
    class FirstIsSlow:
        count = 4

        def submit(self, function, *arguments):
            future = Future()
            if arguments[1][0].name != "CoRR":
                future.set_result(function(*arguments))
            return workers.Pending(function, arguments, future)

        def result(self, _):
            raise KeyboardInterrupt

        def close(self):
            pass

    monkeypatch.setattr(distributed, "Pool", lambda _: FirstIsSlow())
    with pytest.raises(KeyboardInterrupt):
        relmodel.compare("x86", "tso", relmodel.Settings(jobs=4), out="kept")
    resumed, fresh = (relmodel.compare("x86", "tso", out=x).rows for x in ("kept", None))
    assert [(x.test, x.answer) for x in resumed] == [(x.test, x.answer) for x in fresh]


class LocalCluster:
    """A scheduler on loopback. It and its workers run in a folder of their own."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.scheduler = self._dask("scheduler", "--port", "0")
        file = folder / "scheduler.json"
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def _dask(self, *arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local]
        command += ["--scheduler-file", "scheduler.json"]
        process = subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, text=True)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def worker(self):
        worker = self._dask("worker", "--nthreads", "1", "--no-nanny")
        assert any("Registered to" in line for line in worker.stderr)
        return worker


@pytest.fixture
def cluster(tmp_path):
    pytest.importorskip("distributed")
    (folder := tmp_path / "workers").mkdir()
    with ExitStack() as stack:
        yield LocalCluster(folder, stack)


def test_a_cluster_shares_no_files_and_survives_a_death(batch, cluster, tmp_path):
    folder, expected = batch
    (tmp_path / "mine.cat").write_text('include "part.cat"')
    (tmp_path / "part.cat").write_text('include "rvwmo.cat"')
    (cluster.folder / "part.cat").write_text("empty _")
    first, _ = cluster.worker(), cluster.worker()
    with start("--scheduler", cluster.address, "-m", "mine.cat", folder, cwd=tmp_path) as process:
        lines = [process.stdout.readline()]
        first.kill()
        assert summary(lines + process.stdout.readlines()) == expected
    assert process.returncode == 0


def test_a_scheduler_that_dies_midway(here, cluster):
    (here / "slow.litmus").write_text(families.adders(14))
    cluster.worker()
    with start("--scheduler", cluster.address, "x86", "slow.litmus") as process:
        assert process.stdout.readline()
        cluster.scheduler.kill()
        _, err = process.communicate()
    assert (process.returncode, err.count("\n")) == (3, 1)
    assert "lost the scheduler" in err


@pytest.mark.usefixtures("here")
def test_no_workers_and_then_no_scheduler(cli, cluster, monkeypatch):
    monkeypatch.setattr("relmodel.running.cluster._WORKERLESS_SECONDS", 0.1)
    monkeypatch.setattr("relmodel.running.cluster._CONNECT_SECONDS", 1)
    done = cli("--scheduler", cluster.address, "x86")
    assert (done.status, "has had no workers" in done.err) == (3, True)
    cluster.scheduler.kill()
    done = cli("--scheduler", cluster.address, "x86")
    assert (done.status, done.err.count("\n"), "cannot reach" in done.err) == (2, 1, True)


def test_the_last_worker_leaves(here, cluster, monkeypatch):
    monkeypatch.setattr("relmodel.running.cluster._WORKERLESS_SECONDS", 0.1)
    worker, settings = cluster.worker(), relmodel.Settings(scheduler=cluster.address)
    tests = [here / "x86", relmodel.text(families.adders(14))]
    rows = relmodel.check_all(tests, [relmodel.load_model()], settings)
    assert next(rows)[0].test == "CoRR"
    worker.kill()
    with pytest.raises(relmodel.LimitError, match="has had no workers"):
        list(rows)


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(
    ("stand_in", "message"),
    [
        ("raise ModuleNotFoundError('No module named relmodel')", "No module named relmodel"),
        ("__version__ = '0.0.1'", "its version of relmodel is 0.0.1"),
    ],
)
def test_a_worker_without_our_relmodel(cli, cluster, stand_in, message):
    (cluster.folder / "relmodel.py").write_text(stand_in)
    cluster.worker()
    done = cli("--scheduler", cluster.address, "x86")
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
