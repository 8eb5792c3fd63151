"""Every fast path against the oracle, on seeded random models and tests.

To try other seeds: RELMODEL_SEEDS=100:400 pytest tests/engine/test_properties.py -k programs
"""

import os
from functools import cache, lru_cache
from itertools import count, islice
from math import factorial, prod
from typing import NamedTuple

import pytest

import relmodel
from relmodel.algebra.bounds import local_bound, static_bound, without_closures
from relmodel.algebra.simplify import simplify
from tests import naive, random_inputs, random_programs
from tests.engine.forcing import LEMMAS, VAST

SEEDS = range(24)
PROGRAM_SEEDS = range(*map(int, os.environ.get("RELMODEL_SEEDS", "0:5").split(":")))

_PRUNED = {
    "engine.strategy.SMALL": 0,
    "engine.pruning._WORTH_PRUNING": 3,
    "engine.pruning._PAIR_COST": 1e9,
}
_SURVEYED = _PRUNED | {"sat.enumeration._CHANCE": 0, "engine.pruning._MOST_LISTED": -1}
_PROPAGATED = _SURVEYED | {"sat.branching._IN_FLIGHT": 64, "sat.branching._NODES_PER_SHARE": 2}
_MERGED = {"engine.layout._FEW_SKELETONS": 1}
#: The constants of relmodel that force each path on small tests.
PATHS = {
    "default": {},
    "pruned": _PRUNED,
    "streamed": _SURVEYED | {"sat.enumeration._HOPELESS": 0, "sat.branching._NODE_COST": 1e12},
    "propagated": _PROPAGATED,
    "merged": _MERGED,
    "bits": _MERGED | _PRUNED | {"engine.spreads.MOST_VALUES": 2},
    "frames": {"engine.counting._FEW": 1, "engine.sieve._NARROW": 64},
    "merged-propagated": _MERGED | _PROPAGATED,
    "vast": _MERGED | VAST,
    "lemmas": _MERGED | _PRUNED | LEMMAS,
    "large-batch": {
        "query.evaluator._LARGE_BATCH": 0,
        "query.narrowing._FEW_OF_A_BATCH": 0,
        "engine.orders._WORTH_SIFTING": 0,
        "engine.orders._WORTH_EVALUATING": 1,
        "engine.orders._CHEAP": 1000,
        "engine.sieve._WIDE": 0,
        "engine.sieve._WORTH_A_TRIAL": 0,
        "engine.sieve._COSTLY": 0,
    },
    "in-pieces": {
        "query.narrowing._FEW_ASKED": 0,
        "query.narrowing._LONG": 2,
        "query.words._FEW_PASSES": 1,
        "query.words._WIDE_ROW": 2,
        "query.words._FEW_WORDS": 0,
        "query.words._MANY_SUCCESSORS": 0,
        "query.relation._LONG": 0,
        "query.relation._WORTH_STREAMING": 40,
        "query.relation.MOST_JOINED": 200,
        "query.table.MOST_JOINED": 100,
    },
}

#: Makes any model comparable, and assumes no coherence.
NO_THIN_AIR = "acyclic data | rf as no-thin-air\n"
INCOHERENT = [
    f'"any order of writes"\ninclude "cos.cat"\n{NO_THIN_AIR}',
    '"no order of writes"\nacyclic po | rf as causality\nflag ~empty ctrl ; rfe as guarded\n',
]


class Language(NamedTuple):
    program: object
    models: list
    #: Defines the names that random models use, which are RISC-V's.
    prelude: str = ""
    #: The most writes to one location, which the oracle orders in every way.
    writes: int = 4


_FROM_C = "let X = RMW\nlet EX = SC\nlet Acq = ACQ\nlet Rel = REL\nlet Fence.rw.rw = F & SC\n"
LANGUAGES = {
    "c": Language(random_programs.c, ["rc11", "sc", "rc11", "tso"], _FROM_C),
    "riscv": Language(random_programs.riscv, ["rvwmo", "sc", "rvwmo", "tso"]),
    "ptx": Language(random_programs.ptx, ["ptx", "sc"], _FROM_C, writes=2),
}
#: The sizes of the programs that are kept: the runs of a thread, and the oracle's candidates.
MOST_RUNS, CANDIDATES = 100, range(8, 1500)


class Program(NamedTuple):
    test: relmodel.Test
    skeletons: list


def _program(text, unroll=2, **limit):
    (test,) = relmodel.load_tests(relmodel.text(text))
    return Program(test, list(naive.skeletons(test, unroll, **limit)))


def _small_programs(language, seed, unroll):
    for attempt in count(1000 * seed):
        try:
            program = _program(language.program(attempt), unroll, most=MOST_RUNS)
        except naive.TooLarge:
            continue
        candidates = writes = 0
        for skeleton in program.skeletons:
            lengths = [len(x) for x in skeleton.writes.values()]
            picks = map(len, [*skeleton.sources.values(), *skeleton.finals.values()])
            candidates += prod(picks) * prod(map(factorial, lengths))
            writes = max(writes, max(lengths) - 1)
        if candidates in CANDIDATES and writes <= language.writes:
            yield program


def _judged(source, programs):
    """Load a model by name or from text, and return it with what the oracle expects."""
    model = relmodel.load_model(relmodel.text(source) if "\n" in source else source)
    try:
        return model, [naive.result(x.test, model, x.skeletons) for x in programs]
    except naive.NotComparable:
        assert NO_THIN_AIR not in source
        text = source if "\n" in source else f'"{source}"\ninclude "{source}.cat"\n'
        return _judged(text + NO_THIN_AIR, programs)


@cache
def case(seed):
    """Three tests without loops, under a random model."""
    programs = [_program(random_inputs.litmus(3 * seed + i, 4)) for i in range(3)]
    model, expected = _judged(random_inputs.model(seed), programs)
    return model, [x.test for x in programs], [x[:2] for x in expected]


@lru_cache(maxsize=1)
def programs_case(name, seed):
    """Four programs under a bundled model, and under a random or an incoherent one."""
    language, unroll = LANGUAGES[name], (1, 1, 2, 1, 0)[seed % 5]
    programs = list(islice(_small_programs(language, seed, unroll), 4))
    bundled = language.models[seed % len(language.models)]
    other = random_inputs.model(seed, language.prelude) if seed % 3 else INCOHERENT[seed % 2]
    return programs, unroll, [_judged(source, programs) for source in (bundled, other)]


def found(tests, model, **settings):
    results = relmodel.check_many(tests, model, relmodel.Settings(**settings))
    assert not results.failures, [x.span.source.text for x in tests]
    return results.outcomes


def summary(outcomes):
    return [(outcome.states, outcome.flags) for outcome in outcomes]


def force(path, monkeypatch):
    for name, value in PATHS[path].items():
        monkeypatch.setattr(f"relmodel.{name}", value)


def assert_agree(tests, model, expected, **settings):
    full = found(tests, model, **settings)
    quick = found(tests, model, verdict_only=True, **settings)
    for test, outcome, witnesses, oracle in zip(tests, full, quick, expected, strict=True):
        text = f"\n{test.span.source.text}\n\nwith {settings} under\n{model.source.text}"
        assert (outcome.states, outcome.flags) == oracle[:2], text
        assert oracle.cut_loops in (None, outcome.cut_loops), text
        assert (witnesses.observation, witnesses.flags) == (outcome.observation, oracle.flags), text
        assert set(witnesses.states) <= set(oracle.states), text


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("seed", PROGRAM_SEEDS)
def test_programs(seed, language, path, monkeypatch):
    programs, unroll, models = programs_case(language, seed)
    force(path, monkeypatch)
    for model, expected in models:
        assert_agree([x.test for x in programs], model, expected, unroll=unroll)


@pytest.mark.parametrize("seed", SEEDS)
def test_simplification_keeps_values_and_bounds_are_below(seed):
    model, tests, _ = case(seed)
    plan = model.plan(tests[0].architecture, frozenset(), {})
    executions = [x for part in naive.skeletons(tests[0]) for x in naive.executions(part, plan)]
    for execution in executions[:: len(executions) // 12 + 1]:
        for check in plan.checks:
            edges = naive.evaluate(check.term, execution)
            assert naive.evaluate(simplify(check.term), execution) == edges
            assert naive.evaluate(static_bound(check.term), execution) <= edges
            assert naive.evaluate(local_bound(check.term), execution) <= edges
            assert naive.evaluate(without_closures(check.term), execution) <= edges


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("seed", SEEDS[:12])
def test_random_models(seed, path, monkeypatch):
    model, tests, expected = case(seed)
    force(path, monkeypatch)
    oracle = [naive.Result(states, flags, cut_loops=False) for states, flags in expected]
    assert_agree(tests, model, oracle)


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_narrow_slices(seed, monkeypatch):
    model, tests, expected = case(seed)
    force("in-pieces", monkeypatch)
    assert summary(found(tests, model, memory=2**18)) == expected


@pytest.mark.parametrize("path", ["streamed", "propagated"])
@pytest.mark.parametrize("seed", SEEDS[:8])
def test_shares(seed, path, monkeypatch):
    model, tests, expected = case(seed)
    force(path, monkeypatch)
    shares = [found(tests, model, share=(i, 3)) for i in range(3)]
    merged = [relmodel.Outcome.merged(parts) for parts in zip(*shares, strict=True)]
    assert summary(merged) == expected


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_models_that_share_candidates(seed):
    model, tests, expected = case(seed)
    others = [relmodel.load_model("rvwmo"), case(seed + 1)[0]]
    columns = list(zip(*relmodel.check_all(tests, [model, *others]), strict=True))
    assert summary(columns[0]) == expected
    assert [summary(x) for x in columns[1:]] == [summary(found(tests, x)) for x in others]
