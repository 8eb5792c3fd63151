"""Models that decide on rf or on a choice. The counts are herd7's."""

import pytest

from relmodel import LimitError, Settings, check, check_all, load_model, text
from relmodel.engine import tables
from tests import families

PRELUDE = """
include "cos.cat"
include "cross.cat"
enum Mode = 'weak || 'strong
let fold f =
  let rec go (es, y) = match es with {} -> y || e ++ es -> go (es, f(e, y)) end in go
let filter p =
  let rec go xs = match xs with
    || {} -> {}
    || x ++ xs -> if p x = 0 then x ++ go xs else go xs
  end in go
let single p = p ++ 0
let writes e = map single (W * {e} & loc)
let com = rfe | co | fr
acyclic po-loc | rf | co | fr
"""
TEST = families.columns(
    "X86 R+rfi",
    "",
    [["MOV [x],$1", "MOV [y],$1"], ["MOV [y],$2", "MOV EAX,[y]", "MOV EBX,[x]"]],
    "exists (y=2 /\\ 1:EAX=2 /\\ 1:EBX=0)",
)
COUNTS = [
    ("acyclic com | fold (fun (e, r) -> r | [{e}] ; po) (domain(rf), 0)", 6),
    ("let f (p, r) = let (a, b) = p in r | {a} * {b}\nacyclic po | fold f (com, 0)", 4),
    ("let f (e, s) = if e in FW then s else e ++ s\nacyclic com | [fold f (W, {})] ; po", 6),
    (
        "let rec s = FW | fold (fun (e, t) -> t | range([{e}] ; rf)) (s, {})\nacyclic [s];po | com",
        6,
    ),
    ("let f = if rfi = 0 then (fun r -> r) else (fun r -> 0)\nacyclic f po | com", 5),
    ("let m = if rfi = 0 then 'weak else 'strong\nmatch m with 'weak -> empty _ || _ -> end", 4),
    ("acyclic com | (if rfi in {0, rfe} then 0 else po)", 5),
    ("with r from {po, loc, rf} \\ {po+, rfe}", 10),
    ("with m from Mode\nacyclic com | (match m with 'weak -> 0 || 'strong -> po end)", 10),
    ("with t from {('weak, rf), ('strong, rf), ('weak, rfe)}", 16),
    ("with s from {{po, rf}, {po, rfe}}\nwith r from s", 20),
    ("with m from Mode\nmatch m with 'weak -> with o from linearisations(R, 0) || _ -> end", 18),
    ("with c from classes((rf | rf^-1)+)\nempty c & IW", 9),
    ("forall c in classes-loc(domain(rfe)) do ~empty c \\ IW end", 3),
    ("with o from linearisations(domain(rf) | FW, po)", 16),
    ("with o from generate_orders(domain(rf) | R, po)", 16),
    ("with o from cross(co_locs(po, classes((rf | rf^-1)+)))", 16),
    ("with o from cross({linearisations(W \\ IW, 0), linearisations(M \\ IW, po)})", 306),
    ("with o from cross({linearisations(R, 0), linearisations(range(rfe), 0)})", 12),
    ("with o from filter (fun o -> o & com^-1) (linearisations(M, po))", 33),
    ("with o from map (fun o -> o & ext) (linearisations(W \\ IW, po | co))", 10),
    ("with o from (if rfi = 0 then linearisations(R, 0) else linearisations(W, co))", 44),
    ("with c from co_locs(rf, partition(range(rf)))\nwith o from c", 6),
    ("with r from cross(map writes R)\nacyclic r | po | co", 36),
    ("with r from cross(map writes R) | {po}\nempty r & rf", 14),
    ("with r from cross(map (fun e -> map single ({e} * W & loc)) R)\nacyclic r | po", 24),
    ("with r from cross(map (fun e -> map single (po | IW * {e})) R)", 180),
    ("with r from cross(map (fun e -> map single (po ; [{e}])) (M \\ IW))", 0),
    ("empty deliftinter(rfe^-1, lift(classes-loc(M), po))", 4),
    ("empty deliftinter(rfe, lift(classes(po), po ; rfe))", 4),
    ("acyclic com | (try rfi ; unbound with po)", 5),
    ("acyclic com | (try unbound ; 0 with po)", 4),
]


@pytest.mark.parametrize(("model", "count"), COUNTS)
def test_executions_are_counted_as_by_herd7(model, count):
    outcome = check(text(TEST), load_model(text(PRELUDE + model)))
    assert sum(outcome.states.values()) == count


def test_a_flag_is_raised_only_where_it_is_reached():
    flags = "flag empty c & R as none\nflag ~empty c & R as some"
    model = f"empty rfi\nforall c in classes(rfi) do {flags} end"
    assert not check(text(TEST), text(PRELUDE + model)).flags
    assert check(text(TEST), text(PRELUDE + model.removeprefix("empty rfi"))).flags == {"some"}


WALK = "let rec walk s = match s with {} -> 0 || e ++ es -> [{e}] ; po | walk es end\n"
BATCH = [
    families.columns("X86 W", "", [["MOV [x],$1"]], "exists (x=1)"),
    families.columns("X86 WR", "", [["MOV [x],$1"], ["MOV EAX,[x]"]], "exists (1:EAX=1)"),
    TEST,
    families.columns("X86 RR", "", [["MOV EAX,[x]"] * 2, ["MOV [x],$1"] * 2], "exists (0:EAX=1)"),
]


@pytest.mark.parametrize(
    ("model", "groups"),
    [
        (WALK + "acyclic com | walk (domain(rf))", 2),
        ("forall c in classes(rf) do acyclic [c] ; po | com end", 2),
        ("with r from cross(map writes R)\nacyclic r | po | co", 2),
        ("acyclic com | (if R = {} then 0 else po)", 2),
        (WALK + "acyclic com | walk R | walk (range(rfe))", 4),
    ],
)
def test_tests_share_a_plan_where_only_sizes_matter(model, groups, monkeypatch):
    alone = [check(text(x), load_model(text(PRELUDE + model))).states for x in BATCH]
    plans, planned = [], tables.planned

    def recording(*arguments):
        for group in planned(*arguments):
            plans.append(group.plans)
            yield group

    monkeypatch.setattr(tables, "planned", recording)
    rows = check_all([text(x) for x in BATCH], [load_model(text(PRELUDE + model))])
    assert [outcome.states for (outcome,) in rows] == alone
    assert len(plans) == groups


def test_a_larger_test_does_not_make_the_model_fail_on_a_smaller_one():
    model = load_model(
        text("""
        let second s = match s with {} -> 0 || e ++ es -> fail 'two end
        let first s = match s with {} -> 0 || e ++ es -> second es end
        empty first (range(rf))
        """)
    )
    (small,), (large,) = check_all([text(BATCH[1]), text(TEST)], [model])
    assert sum(small.states.values()) == 2
    assert "fail" in large.error.message


def test_the_time_limit_stops_unfolding_and_spoils_no_later_test():
    body = """
    let ways e = 0 ++ map single (co ; [{e}] | IW * {e})
    with picked from cross(map ways (domain(co)))
    ~empty picked
    """
    model = load_model(text(PRELUDE + body))
    with pytest.raises(LimitError, match="time limit"):
        check(text(families.writers(6)), model, Settings(timeout=0.2))
    small = text(families.columns("X86 W", "", [["MOV [x],$1"]], "exists (x=1)"))
    assert check(small, model).observation == "Always"
