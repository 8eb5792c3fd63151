import pytest

import relmodel
from relmodel.base.source import Source
from relmodel.running.judge import judge


def outcome(columns, condition="exists (x == 0)", result=""):
    rows = [" | ".join(row) + " ;" for row in zip(*columns, strict=True)]
    heading = " | ".join(f"P{i}@cta {i}, gpu 0" for i in range(len(columns)))
    text = "\n".join(
        ["PTX t", f"(* Result: {result} *)", "{ x=0; }", f"{heading} ;", *rows, condition]
    )
    return relmodel.check(Source("t.litmus", text))


@pytest.mark.parametrize(
    ("first", "second", "races"),
    [
        ("st.weak x, 1", "ld.weak r0, x", True),
        ("ld.weak r0, x", "ld.weak r0, x", False),
        ("st.volatile x, 1", "ld.volatile r0, x", False),
        ("atom.relaxed.gpu.add r0, x, 1", "atom.relaxed.gpu.add r0, x, 1", False),
        ("atom.relaxed.cta.add r0, x, 1", "atom.relaxed.gpu.add r0, x, 1", True),
    ],
)
def test_races(first, second, races):
    assert ("data-race" in outcome([[first], [second]]).flags) == races


def test_causality_starts_with_an_observation_through_updates():
    columns = [
        ["st.relaxed.gpu x, 1", ""],
        ["atom.relaxed.gpu.add r0, x, 1", ""],
        ["ld.relaxed.gpu r0, x", "ld.weak r1, x"],
    ]
    assert not outcome(columns, "filter (P2:r0 == 2) exists (P2:r1 == 0)").flags


@pytest.mark.parametrize(
    ("result", "objection"),
    [("Never", None), ("Always DATARACE", None), ("Always", "expected Always, found Never")],
)
def test_a_racy_outcome_is_still_judged(result, objection):
    assert judge(outcome([["st.weak x, 1"], ["ld.weak r0, x"]], result=result)) == objection
