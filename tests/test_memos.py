"""A run leaves nothing behind in the library."""

import gc
import inspect
import sys

import relmodel
from relmodel.base import memos

SB = "litmus/x86/SB.litmus"


def remembered():
    owners = [empty.__self__ for empty in memos._emptiers]
    return sum(len(x) if isinstance(x, dict) else x.cache_info().currsize for x in owners)


def test_memos_last_as_long_as_the_outermost_run():
    with memos.one_run():
        relmodel.check(SB)
        assert remembered()
    assert not remembered()


def test_a_stream_is_a_run_until_it_is_closed():
    rows = relmodel.check_all([SB] * 30, [relmodel.load_model("tso")])
    next(rows)
    assert remembered()
    rows.close()
    assert not remembered()


def test_a_failed_run_ends_too():
    assert relmodel.check_many([SB, "missing.litmus"]).failures
    assert not remembered()


def test_the_outcomes_of_two_runs_are_equal():
    assert relmodel.check(SB) == relmodel.check(SB)


def test_public_functions_keep_their_signatures():
    assert "macros" in inspect.signature(relmodel.check_all).parameters


def test_the_settings_of_the_process_are_left_as_they_were():
    def settings():
        return gc.get_threshold(), gc.isenabled(), sys.getrecursionlimit()

    before = settings()
    relmodel.explain(SB, "sc")
    relmodel.check(SB)
    assert settings() == before
