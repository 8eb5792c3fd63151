"""Every fast path against the naive evaluator, on seeded random models and tests."""

from functools import cache, reduce

import pytest

import relmodel
from relmodel.algebra.bounds import local_bound, static_bound
from relmodel.algebra.simplify import simplify
from relmodel.engine import pruning, strategy
from relmodel.events.exploration import unrolled
from relmodel.events.skeletons import skeletons
from relmodel.query import relation, table
from tests import naive, random_inputs

SEEDS = range(24)


@cache
def case(seed):
    model = relmodel.load_model(relmodel.text(random_inputs.model(seed)))
    texts = (random_inputs.litmus(3 * seed + i, 4) for i in range(3))
    tests = relmodel.load_tests(*map(relmodel.text, texts))
    return model, tests, [naive.outcome(test, model) for test in tests]


def found(tests, model, **settings):
    results = relmodel.check_many(tests, model, relmodel.Settings(**settings))
    assert not results.failures
    return results.outcomes


def summary(outcomes):
    return [(outcome.states, outcome.flags) for outcome in outcomes]


@pytest.fixture
def always_prune(monkeypatch):
    monkeypatch.setattr(strategy, "SMALL", 0)
    monkeypatch.setattr(pruning, "SMALL", 0)
    monkeypatch.setattr(pruning, "_WORTH_PRUNING", 3)
    monkeypatch.setattr(pruning, "_MOST_ASIDE", 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_simplification_keeps_values_and_bounds_are_below(seed):
    model, tests, _ = case(seed)
    plan = model.plan(tests[0].architecture, frozenset(), {})
    skeleton = next(skeletons(tests[0], unrolled(tests[0], 2)))
    for execution in list(naive.executions(skeleton, plan))[::7][:12]:
        for check in plan.checks:
            edges = naive.evaluate(check.term, execution)
            assert naive.evaluate(simplify(check.term), execution) == edges
            assert naive.evaluate(static_bound(check.term), execution) <= edges
            assert naive.evaluate(local_bound(check.term), execution) <= edges


@pytest.mark.parametrize("seed", SEEDS)
def test_queries(seed):
    model, tests, expected = case(seed)
    assert summary(found(tests, model)) == expected


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_queries_in_pieces_and_narrow_slices(seed, monkeypatch):
    monkeypatch.setattr(relation, "_LONG", 0)
    monkeypatch.setattr(relation, "_WORTH_STREAMING", 20 * seed)
    monkeypatch.setattr(relation, "MOST_JOINED", 200)
    monkeypatch.setattr(table, "MOST_JOINED", 100)
    model, tests, expected = case(seed)
    assert summary(found(tests, model, memory=2**18)) == expected


@pytest.mark.usefixtures("always_prune")
@pytest.mark.parametrize("seed", SEEDS)
def test_pruning(seed):
    model, tests, expected = case(seed)
    assert summary(found(tests, model)) == expected


@pytest.mark.usefixtures("always_prune")
@pytest.mark.parametrize("seed", SEEDS[:12])
def test_streaming_in_shares(seed, monkeypatch):
    monkeypatch.setattr(pruning, "_MOST_LISTED", -1)
    model, tests, expected = case(seed)
    shares = [found(tests, model, share=(i, 3)) for i in range(3)]
    merged = [reduce(relmodel.Outcome.merge, parts) for parts in zip(*shares, strict=True)]
    assert summary(merged) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_verdict_only(seed, monkeypatch):
    monkeypatch.setattr(strategy, "_ONE_QUERY", 0 if seed % 4 else 8)
    model, tests, _ = case(seed)
    for quick, full in zip(
        found(tests, model, verdict_only=True), found(tests, model), strict=True
    ):
        assert (quick.observation, quick.flags) == (full.observation, full.flags)
        assert set(quick.states) <= set(full.states)


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_models_that_share_candidates(seed):
    model, tests, expected = case(seed)
    others = [relmodel.load_model("rvwmo"), case(seed + 1)[0]]
    columns = list(zip(*relmodel.check_all(tests, [model, *others]), strict=True))
    assert summary(columns[0]) == expected
    assert [summary(x) for x in columns[1:]] == [summary(found(tests, x)) for x in others]
