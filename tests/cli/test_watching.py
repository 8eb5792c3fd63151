import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import relmodel
from relmodel.cli import watching

WAITING = "Watching for changes"
SC, TSO = "let ppo = po", "let ppo = po \\ (W * R)"


@pytest.fixture
def watch(here):
    """Start a command. Each call of the result returns its messages up to its next wait."""
    (here / "parts").mkdir()
    (here / "parts/ppo.cat").write_text(SC)
    (here / "mine.cat").write_text(
        'include "coherence.cat" include "parts/ppo.cat" acyclic ppo | rfe | co | fr as order'
    )
    processes, lines = [], queue.Queue()

    def read():
        said = ""
        while WAITING not in said:
            said += lines.get(timeout=60)
        return said

    def start(*arguments):
        process = subprocess.Popen(
            [sys.executable, "-m", "relmodel", *arguments, "--watch"],
            env=os.environ | {"PYTHONPATH": str(Path(relmodel.__file__).parents[1])},
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
            # A shell that runs the tests in the background ignores Ctrl-C, and so would the child.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )  # fmt: skip
        threading.Thread(target=lambda: [*map(lines.put, process.stderr)], daemon=True).start()
        processes.append(process)
        return read

    yield start
    for process in processes:
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(60) == 130
        finally:
            process.kill()


def save(path, text):
    """Write another file and rename it, as many editors do."""
    path.with_name(".new").write_text(text)
    path.with_name(".new").replace(path)


def test_run_follows_includes_and_tests_and_survives_mistakes(watch, here):
    said = watch("run", "-m", "mine.cat", "x86/SB.litmus", "parts", "x86/MP.litmus", "-o", "log")
    assert "changed" not in said()
    save(here / "parts/ppo.cat", "let ppo = op")
    mistake = said()
    assert "ppo.cat:1:11: error: unbound name 'op'" in mistake
    assert "No verdict changed" not in mistake
    save(here / "parts/ppo.cat", TSO)
    assert "1 verdict changed:\n  SB: Never (3) -> Sometimes (4)\n" in said()
    with (here / "x86/MP.litmus").open("a") as test:
        test.write("\n")
    assert f"{os.path.join('x86', 'MP.litmus')} has changed.\n" in (again := said())
    assert "No verdict changed." in again
    (here / "x86/CoRR.litmus").rename(here / "parts/CoRR.litmus")
    assert "CoRR: new -> Never" in said()


def test_compare_names_the_model(watch, here):
    said = watch("compare", "-m", "sc", "-m", "mine.cat", "x86/SB.litmus", "--out", "kept")
    said()
    save(here / "parts/ppo.cat", TSO)
    assert "1 verdict changed:\n  SB under mine: Never (3) -> Sometimes (4)\n" in said()


def test_lint_waits_for_a_model_that_is_missing(watch, here):
    said = watch("lint", "parts/new.cat", "--arch", "X86")
    assert "cannot find" in said()
    save(here / "parts/new.cat", "acyclic op")
    said()
    save(here / "parts/new.cat", 'include "coherence.cat"')
    assert "parts/new.cat: 1 error, " in (last := said())
    assert "-> clean" in last


def test_a_campaign_waits_for_each_input_that_it_lacks(watch, here):
    (here / "more/empty").mkdir(parents=True)
    (here / "parts/new/deep").mkdir(parents=True)
    (here / "x86/SB.litmus").rename(here / "more/SB.litmus")
    save(here / "parts/ppo.cat", 'include "new/deep/ppo"')
    save(here / "c.yaml", "models: [sc, mine.cat]\ntests: more/**/*.litmus\nexpect: kinds.txt")
    said = watch("compare", "c.yaml")
    assert "cannot read kinds.txt" in said()
    save(here / "kinds.txt", "SB Forbidden")
    assert "cannot find new/deep/ppo" in said()
    save(here / "parts/new/deep/ppo", SC)
    assert "cannot find" not in said()
    (here / "x86/MP.litmus").rename(here / "more/empty/MP.litmus")
    assert "MP under mine: new -> Never" in said()


def test_run_waits_for_an_index_and_for_its_tests(watch, here):
    said = watch("run", "@few")
    assert "cannot read" in said()
    save(here / "@few", "later")
    assert "cannot find later" in said()
    (here / "x86/SB.litmus").rename(here / "later")
    assert "cannot find" not in said()


def test_a_folder_that_goes_as_watching_starts_does_not_end_it(here):
    assert next(watching._moments([here / "gone"])) is None


def test_standard_input_cannot_be_watched(cli):
    assert "--watch needs tests in files" in cli("run", "--watch", "-").err
