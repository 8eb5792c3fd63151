"""The shares of a test add up to the whole, even if one of them meets trouble of its own."""

import pytest

from relmodel import LimitError, Outcome, Settings, check, check_all, load_model, text
from relmodel.engine import orders, sieve, strategy
from relmodel.engine.goal import HugeError
from tests import families

THREADS = [
    ["MOV [x],$1", "MOV [x],$2", "MOV [x],$3"],
    ["MOV [x],$4", "MOV [x],$5"],
    ["MOV EAX,[x]", "MOV EBX,[x]"],
]
TEST = text(families.columns("X86 t", "", THREADS, "exists (2:EAX=5 /\\ 2:EBX=1)"))
#: It has the same choices as `SC`, and no axiom.
LAX = 'include "cos.cat"\n'
SC = LAX + "acyclic po | rf | co | fr\n"


@pytest.fixture(autouse=True)
def just_too_large(monkeypatch):
    """The test has many slices under `LAX`, and is small once it is sifted under `SC`."""
    monkeypatch.setattr(strategy, "SMALL", 1024)
    monkeypatch.setattr(orders, "_WORTH_EVALUATING", 1)
    monkeypatch.setattr(sieve, "_WIDEST", 1)


def share(number, *models):
    loaded = [load_model(text(model)) for model in models]
    (row,) = check_all([TEST], loaded, Settings(share=(number, 2)))
    return row[0]


def fail_once(error, monkeypatch):
    together, errors = strategy.Strategy.together, [error]

    def failing(self):
        if errors:
            raise errors.pop()
        return together(self)

    monkeypatch.setattr(strategy.Strategy, "together", failing)


@pytest.mark.parametrize("alone", [0, 1])
def test_sifting_moves_no_candidate_between_shares(alone):
    shares = [share(alone, SC), share(1 - alone, SC, LAX)]
    assert Outcome.merged(shares).states == check(TEST, load_model(text(SC))).states


@pytest.mark.parametrize("unlucky", [0, 1])
def test_a_share_that_runs_out_of_time(unlucky, monkeypatch):
    fail_once(LimitError("too slow"), monkeypatch)
    shares = [share(unlucky, SC, LAX), share(1 - unlucky, SC, LAX)]
    assert Outcome.merged(shares).states == check(TEST, load_model(text(SC))).states


@pytest.mark.parametrize("settling", [0, 1])
def test_a_share_that_settles_for_a_verdict(settling, monkeypatch):
    listed = share(1 - settling, SC)
    fail_once(HugeError(), monkeypatch)
    merged = Outcome.merged([listed, share(settling, SC)])
    assert (merged.observation, merged.exhaustive) == ("Sometimes", False)
    assert set(merged.states.values()) == {1}
