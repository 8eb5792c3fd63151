"""The search for witnesses of long tests, forced on short ones and held to the naive evaluator."""

import random
from itertools import product

import numpy as np
import pytest

import relmodel
from relmodel.engine import long, pruning, space, strategy, witnesses
from relmodel.query import graphs, words
from relmodel.query.relation import Relation
from relmodel.sat import domains
from tests import families, naive, random_inputs
from tests.engine.test_properties import case, found


@pytest.fixture
def always_long(monkeypatch):
    monkeypatch.setattr(strategy, "SMALL", 0)
    monkeypatch.setattr(witnesses, "_LONG", 0)
    monkeypatch.setattr(witnesses, "_LAZY_ROUNDS", float("inf"))
    monkeypatch.setattr(space, "_SHORT_ORDER", 0)
    monkeypatch.setattr(pruning, "_ENCODING_COST", -1)
    monkeypatch.setattr(domains, "_FEW_OPTIONS", 1)
    monkeypatch.setattr(words, "_LONG", 0)
    monkeypatch.setattr(words, "_MOST_PASSES", 1)


@pytest.mark.parametrize("seed", range(24))
def test_litmus_tests(seed, request):
    model, tests, expected = case(seed)
    observations = [outcome.observation for outcome in found(tests, model)]
    request.getfixturevalue("always_long")
    quick = found(tests, model, verdict_only=True)
    assert [outcome.observation for outcome in quick] == observations
    for outcome, (states, flags) in zip(quick, expected, strict=True):
        assert set(outcome.states) <= set(states)
        assert outcome.flags == flags


@pytest.mark.usefixtures("always_long")
@pytest.mark.parametrize("seed", range(40))
def test_recorded_runs(seed):
    (test,) = relmodel.load_tests(relmodel.text(random_inputs.recorded(seed), "run.csv"))
    for name in ("sc", "tso", "rvwmo", relmodel.text(random_inputs.model(seed))):
        model = relmodel.load_model(name)
        states, flags = naive.outcome(test, model)
        outcome = relmodel.check(test, model)
        assert (outcome.verdict.holds, outcome.flags) == (bool(states), flags)


@pytest.mark.parametrize("seed", range(60))
def test_longer_runs_against_the_full_encoding(seed, monkeypatch):
    """These take many rounds, and are too long for the naive evaluator."""
    rows = families.buffered_run(40, 4, 3, values=2 + seed % 5, seed=seed).splitlines()[:-4]
    run = relmodel.text("\n".join(rows[:1] + sorted(rows[1:], key=lambda x: x[0])), "run.csv")
    expected = [relmodel.check(run, model).observation for model in ("sc", "tso")]
    monkeypatch.setattr(witnesses, "_LONG", 0)
    monkeypatch.setattr(witnesses, "_LAZY_ROUNDS", float("inf"))
    assert [relmodel.check(run, model).observation for model in ("sc", "tso")] == expected
    assert expected[1] == "Always"


@pytest.mark.parametrize("seed", range(40))
def test_the_axiom_blamed_is_the_first_that_none_passes(seed, monkeypatch):
    (test,) = relmodel.load_tests(relmodel.text(random_inputs.recorded(seed, 8), "run.csv"))
    coherent, sequential = (
        naive.outcome(test, relmodel.load_model(x))[0] for x in ("coherence", "sc")
    )
    monkeypatch.setattr(strategy, "SMALL", 0)
    monkeypatch.setattr(witnesses, "_LONG", 0)
    expected = [] if sequential else ["sc"] if coherent else ["coherence"]
    assert relmodel.explain(test, "sc").axioms == expected


@pytest.mark.parametrize("seed", range(20))
def test_graphs(seed):
    rng, size = random.Random(seed), 12
    edges = {x for x in product(range(size), repeat=2) if rng.random() < 0.03 + seed / 200}
    closed = naive.close(edges)
    rows = graphs.to_rows(size, *np.array(sorted(edges)).T)
    parts = graphs.components(rows, rng.sample(range(size), size))
    matrix = graphs.to_matrix(graphs.closure(rows, parts))
    assert set(zip(*matrix.nonzero(), strict=True)) == closed
    on_cycles = [(part, x) for part in graphs.cyclic(rows, parts) for x in graphs.members(part)]
    assert {x for _, x in on_cycles} == {a for a, b in closed if a == b}
    for part, start in on_cycles:
        cycle = graphs.shortest_cycle(rows, [0] * size, part, start)
        assert set(cycle) <= edges
        assert [a for a, _ in cycle] == [start, *(b for _, b in cycle[:-1])]
        assert cycle[-1][1] == start


@pytest.mark.parametrize("is_cyclic", [False, True])
def test_a_long_chain(is_cyclic):
    edges = [(i, i + 1) for i in range(3000)] + [(3000, 2990)] * is_cyclic
    chain = Relation(np.array([a << 32 | b for a, b in edges]))
    assert bool(len(words.Words(1).on_cycles(chain))) == is_cyclic


def test_an_order_too_long_to_encode():
    threads = [[f"MOV [x],${i}" for i in range(first, first + 150)] for first in (1, 201)]
    for value, observation in ((150, "Sometimes"), (149, "Never")):
        test = relmodel.text(families.columns("X86 long", "", threads, f"exists (x={value})"))
        settings = relmodel.Settings(verdict_only=True)
        assert relmodel.check(test, "tso", settings).observation == observation


def test_the_time_limit():
    run = relmodel.text(families.buffered_run(2000, values=2, locations=8), "run.csv")
    with pytest.raises(relmodel.LimitError, match="time limit"):
        relmodel.check(run, "tso", relmodel.Settings(timeout=0.05))


def test_too_many_gates(monkeypatch):
    monkeypatch.setattr(long, "BYTES_PER_UNSENT_GATE", 2**40)
    run = relmodel.text(families.buffered_run(300), "run.csv")
    model = relmodel.text('include "cos.cat"\nempty co ; co ; po')
    with pytest.raises(relmodel.LimitError, match="gates"):
        relmodel.check(run, model)
