"""Speed and memory. Each group's table shows the ratios between its members."""

import sys

import pytest

from bench.conftest import RELMODEL

API = "import sys, relmodel; relmodel.check_many(sys.argv[1:]).frame()"
SIDE_BY_SIDE = [
    "one small test", "1,000 tests", "4,096 states", "20,160 executions", "5 atomic increments",
    "1,000 events",
]  # fmt: skip


@pytest.mark.parametrize("name", SIDE_BY_SIDE)
def test_run(benchmark, timed, checker, workloads, name):
    """Both checkers use their default models, which agree on these tests."""
    benchmark.group = name
    timed([*checker, *workloads[name]])


@pytest.mark.parametrize("name", SIDE_BY_SIDE)
def test_api(benchmark, timed, workloads, name):
    benchmark.group = name
    timed([sys.executable, "-c", API, *workloads[name]])


@pytest.mark.benchmark(group="one small test")
def test_importing_polars_and_numpy(timed):
    timed([sys.executable, "-c", "import polars, numpy"])


@pytest.mark.parametrize("options", [[], ["--verdict-only"]], ids=["full", "verdict"])
@pytest.mark.parametrize("name", ["8 different additions", "16 atomic increments"])
def test_sparse(benchmark, timed, workloads, name, options):
    benchmark.group = name
    timed([*RELMODEL, *options, *workloads[name]])


@pytest.mark.benchmark(group="10,000 tests")
@pytest.mark.parametrize("jobs", [1, 2])
def test_processes(timed, workloads, jobs):
    timed([*RELMODEL, f"-j{jobs}", workloads["10,000 tests"][0].parent], pin=False)


@pytest.mark.benchmark(group="1,000 tests")
def test_comparing_four_models(timed, workloads):
    models = [word for name in ("sc", "tso", "pso", "rvwmo") for word in ("-m", name)]
    timed([*RELMODEL[:-1], "compare", *models, workloads["1,000 tests"][0].parent])
