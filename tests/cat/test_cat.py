"""The cat language, through the executions that small models allow."""

import pytest

from relmodel import InputError, UnsupportedError, check, load_model, text
from tests import families

SB = text(families.store_ring(2))
WRITERS = text(
    families.columns("X86 W3", "", [[f"MOV [x],${i}"] for i in (1, 2, 3)], "exists (x=1)")
)
COS = 'include "cos.cat"\n'
COM = "rf | co | fr"


def executions(model, test=SB, **options):
    return sum(check(test, load_model(text(model), **options)).states.values())


@pytest.mark.parametrize(
    "model",
    [
        f"acyclic po | {COM}",
        f"irreflexive (po | {COM})+",
        f"acyclic (po^-1) ^ -1 | {COM}",
        f"let f(a, b) = a | b\nacyclic f(po, {COM})",
        f"let (a, b) = (po, {COM})\nacyclic a | b",
        f"let both r = fun s -> r | s\nacyclic both po ({COM})",
        f"let rec r = po | {COM} | r ; r\nirreflexive r",
        f"let rec a = po | b ; po and b = a ; ({COM})\nacyclic b",
        f"let rec r = po | {COM} | r ; r when irreflexive r",
        f"acyclic (try missing with po) | {COM}",
        f"acyclic (try W ; W with po) | {COM}",
        f"let unused = missing\nacyclic po | {COM} | (0 ; missing)",
        f'acyclic (if "off" then 0 else po) | {COM}',
        f'if not "off" && ("on" || "off") acyclic po | {COM} else empty _ end',
        f"procedure p(r) = acyclic r end\ncall p(po | {COM})",
        f"forall r in {{po, 0}} do acyclic r | {COM} end",
        f"enum k = 'a || 'b\nacyclic (match 'b with 'a -> 0 || _ -> po end) | {COM}",
        "let rec all s = match s with {} -> 0 || r ++ rest -> r | all rest end\n"
        "acyclic all {po, rf, co, fr}",
        f"acyclic po ; [R] \\ po | {COM}",
        f"acyclic (po+ | 0) & (W * R) | {COM}",
        f"acyclic (if rf = 0 then 0 else po) | {COM}",
        f"with r from {{po, po & int}}\nacyclic r | {COM}",
        f"forall e in R do irreflexive [{{e}}] ; (po | {COM})+ end",
        f"acyclic bisimulation(0, po) | {COM}",
        f"acyclic delift(lift(classes(sm), po)) | {COM}",
        f"show po, co\nunshow co\nshow po | co as mine\nacyclic po | {COM} // comment",
    ],
)
def test_ways_to_say_sc(model):
    assert executions(COS + model, variants=["on"] if '"on"' in model else []) == 3


@pytest.mark.parametrize(
    ("model", "count"),
    [
        ("", 3),
        (COS, 6),
        (COS + COS, 12),
        ("with order from linearisations(W, 0)", 72),
        ("with order from linearisations(W \\ IW, 0)\nwith none from linearisations({}, 0)", 18),
        ("with order from linearisations(W, loc)", 0),
        ("with r from {}", 0),
        ("let rec a = loc \\ a\nempty a", 3),
        ("forall ws in classes-loc(W) do with o from linearisations(ws, co0) end", 6),
        ("with o from map (fun r -> r^-1) (linearisations(W \\ IW, 0))", 18),
    ],
)
def test_every_choice_counts(model, count):
    assert executions(model, WRITERS) == count


def test_a_users_own_cross_is_recognised_by_what_it_does():
    model = """
    let rec pair(r, others) = match others with {} -> {} || o ++ os -> (o | r) ++ pair(r, os) end
    let rec each(rs, os) = match rs with {} -> {} || r ++ t -> pair(r, os) | each(t, os) end
    let rec mix sets = match sets with {} -> {0} || s ++ rest -> each(s, mix rest) end
    with co from mix(map (fun ws -> linearisations(ws, co0)) (classes-loc(W)))
    """
    assert executions(model, text(families.writers(7))) == 5040 * 64


def test_flags_count_only_on_allowed_executions():
    flagged = f"flag ~acyclic po | {COM} as weak\n"
    assert check(SB, text(COS + flagged)).flags == {"weak"}
    assert not check(SB, text(COS + flagged + f"acyclic po | {COM}")).flags


def test_undefined_unless_keeps_the_execution():
    outcome = check(SB, text(COS + f"undefined_unless acyclic po | {COM}"))
    assert (outcome.undefined, len(outcome.states)) == (True, 4)


def test_an_assertion_sees_what_earlier_axioms_allow():
    assert executions(COS + f"acyclic po | {COM}\nassert acyclic po | {COM}") == 3
    with pytest.raises(InputError, match="assertion"):
        executions(COS + f"assert acyclic po | {COM}\nacyclic po | {COM}")


def test_skipping_checks():
    assert executions(COS + f"acyclic po | {COM} as order", skip=["order"]) == 4
    with pytest.raises(InputError, match="did you mean 'order'"):
        executions(COS + f"acyclic po | {COM} as order", skip=["ordre"])


def test_a_users_file_does_not_change_a_bundled_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "coherence.cat").write_text(COS + "empty _")
    assert len(check(SB).states) == 4
    assert len(check(SB, load_model("sc", include=[tmp_path])).states) == 3
    assert executions('include "coherence.cat"') == 0


def test_includes_are_found_by_option_then_beside_the_file(tmp_path):
    for folder, relation in (("model", "po"), ("other", "0")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part.cat").write_text(f"let ppo = {relation}")
    model = tmp_path / "model" / "m.cat"
    model.write_text(COS + f'include "part.cat"\nacyclic ppo | {COM}')
    assert check(SB, model).observation == "Never"
    assert check(SB, load_model(model, include=[tmp_path / "other"])).observation == "Sometimes"


@pytest.mark.parametrize(
    ("model", "message", "line", "column"),
    [
        ("acyclic po | co", 'include "cos.cat"', 1, 14),
        ("\nacyclic po ; rfee", "did you mean 'rfe'", 2, 14),
        ("acyclic po | W", "expected a relation", 1, 14),
        ("acyclic ~R * W", "parentheses", 1, 12),
        ("let a = po\n(* open", "never closed", 2, 1),
        ('include "cos-op.cat"', "did you mean 'cos-opt.cat'", 1, 1),
        ("let rec f(r) = f(r)\nacyclic f(po)", "calls deep", 1, 16),
        ("acyclic " + "(" * 300, "nested", 1, 208),
        ("acyclic try (if rf = 0 then nope else po) with 0", "in some candidates only", 1, 29),
        ("acyclic po |", "expected an expression", 1, 13),
    ],
)
def test_mistakes_have_a_place(model, message, line, column):
    with pytest.raises((InputError, UnsupportedError)) as raised:
        executions(model)
    assert message in raised.value.message
    assert (raised.value.span.line, raised.value.span.column) == (line, column)
