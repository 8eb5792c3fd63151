import json
from xml.etree import ElementTree

import pytest

from relmodel.running.rows import Row
from relmodel.tools.bench import report
from relmodel.tools.bench.measuring import Sample
from relmodel.tools.bench.timing import Benchmark, benchmark

pytestmark = pytest.mark.usefixtures("here")


def test_command(cli, here):
    run = cli("bench", "-m", "sc", "-m", "tso", "x86", "-n2", "--plot=p.svg", "--format=json")
    record = json.loads(run.out)
    assert [x["model"] for x in record["samples"]] == ["sc", "tso", "tso", "sc"]
    assert (run.status, record["agreed"], record["disagreements"]) == (0, False, ["SB"])
    assert len(ElementTree.parse(here / "p.svg").findall("{*}circle")) == 4


def test_a_failure_is_no_agreement(here):
    found = benchmark([here / "x86/SB.litmus", here / "gone.litmus"], ["tso"], repeats=1)
    assert (found.agreed, found.disagreements, found.status) == (False, [], 2)
    assert "No verdict on 1 of 2 tests" in report.text(found)


def test_statistics_and_plot():
    times = {"a": [1.0, 2.0, 3.0], "<b>&": [4.0, 1.0, 12.0]}
    samples = [Sample(m, i + 1, times[m][i], 1.0, (i + 1) << 20) for i in range(3) for m in times]
    found = Benchmark(samples, {m: [Row("f", 0, "SB", m, "ok")] for m in times})
    first, second = found.timings_frame().rows()
    assert first == ("a", 2.0, 1.0, 3.0, 1.0, 1.0, 1.0, 1.0, 1.0, 3 << 20)
    assert second[6:9] == (2.0, 0.5, 4.0)
    assert "within the noise" in report.text(found)
    assert "The models agree on every result of 1 test\n" in report.text(found)
    labels = [
        x.text for x in ElementTree.fromstring(report.benchmark_svg(found)).findall("{*}text")
    ]
    assert {"<b>&", "12", "ratio 2.00, 3 MiB"} <= set(labels)


def test_bad_options(cli):
    assert "at least one repeat" in cli("bench", "x86", "-n", "0").err
    assert "should end in .svg" in cli("bench", "x86", "--plot", "p.png").err


def test_the_times_of_a_model_that_fails_are_not_taken_for_a_run(cli, here):
    (here / "broken.cat").write_text("acyclic unknown")
    beside = cli("bench", "-m", "sc", "-m", "broken.cat", "x86/SB.litmus", "-n1")
    assert "broken has no verdict on 1 test, so its times leave work out" in beside.out
    alone = cli("bench", "-m", "broken.cat", "x86/SB.litmus", "-n1")
    assert (alone.status, alone.out) == (2, "")
