"""Explanations of random tests under random models, checked against the naive evaluator."""

import pytest

import relmodel
from relmodel.algebra import terms
from relmodel.algebra.plan import Role
from relmodel.algebra.terms import Op
from relmodel.base import files
from relmodel.cat.printer import written
from relmodel.engine import strategy
from relmodel.events.exploration import unrolled
from relmodel.events.skeletons import skeletons
from relmodel.tools.explain.findings import explain
from tests import naive, random_inputs

RECURSIVE = """"recursive"
include "cos.cat"
let rec left = po | right ; po | fr
and right = rf | co | left ; (rf | co)
let rec all = left | right | all ; all
let Busy = domain(co) | range(rf^-1)
flag ~empty [Busy] ; loc & ext & ~rf as clash
irreflexive left as left-loop
irreflexive all as any-loop
"""


def meanings(plan):
    """Map what an edge may be called to the terms that go by that."""
    found = {}
    for term in terms.walk(check.term for check in plan.checks):
        if term.op is Op.RECURSION and not term.free:
            for i, body in enumerate(term.args):
                component = terms.make(Op.COMPONENT, body.kind, (term,), i)
                found.setdefault(written(body), []).append(component)
        elif not term.free:
            found.setdefault(written(term), []).append(term)
    return found


def flattened(edges):
    return [x for edge in edges for x in (edge, *flattened(edge.steps))]


def is_true(edge, named, execution):
    pair = (edge.source, edge.target)
    # An expression with a recursion's variable in it has no value of its own to compare with.
    options = named.get(edge.relation, ())
    return not options or any(
        (pair in naive.evaluate(x, execution)) != edge.absent for x in options
    )


def confirm(violation, test, plan):
    """Some candidate with this rf has every edge shown, and fails the axiom or raises the flag."""
    named, edges = meanings(plan), flattened(violation.edges)
    checks = [x for x in plan.checks if x.label == violation.axiom.name]
    sources = {read: write for write, read in violation.execution.rf}
    assert any(
        all(is_true(edge, named, execution) for edge in edges)
        and any(naive.holds(x, execution) == (x.role is Role.FLAG) for x in checks)
        for skeleton in skeletons(test, unrolled(test, 2))
        if len(skeleton.events) == len(violation.execution.events)
        for execution in naive.executions(skeleton, plan)
        if execution.sources == sources
    )
    cycle = violation.cycle
    assert [x.ends[1] for x in cycle] == [x.ends[0] for x in cycle[1:] + cycle[:1]]
    return sum(edge.relation in named for edge in edges)


def confirm_all(test, model):
    """Explain each state that a model without axioms allows, and return how many edges held."""
    plan, confirmed = model.plan(test.architecture, test.variants, {}), 0
    allowed, flags = naive.outcome(test, model)
    anything = relmodel.check(test, relmodel.text('"none"\ninclude "cos.cat"')).sorted_states()
    for state in anything[:: len(anything) // 6 + 1]:
        (finding,) = explain(test, model, state=state).findings
        assert finding.allowed == (state in allowed)
        if finding.allowed:
            assert [value for _, value in finding.witness.state] == list(map(str, state))
        confirmed += sum(confirm(x.example, test, plan) for x in finding.rejections)
    explanation = explain(test, model)
    assert bool(explanation.flags) == bool(flags)
    examples = [x.example for finding in explanation.findings for x in finding.rejections]
    return confirmed + sum(confirm(x, test, plan) for x in (*examples, *explanation.flags))


@pytest.fixture(params=["enumerated", "sampled"])
def either_way(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(strategy, "SMALL", 0)


@pytest.mark.usefixtures("either_way")
def test_random_models():
    confirmed = 0
    for seed in range(8):
        model = relmodel.load_model(relmodel.text(random_inputs.model(seed)))
        (test,) = relmodel.load_tests(relmodel.text(random_inputs.litmus(seed, 4)))
        confirmed += confirm_all(test, model)
    assert confirmed > 30


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("model", ["tso", relmodel.text(RECURSIVE)], ids=["tso", "recursive"])
def test_classic_shapes(model):
    folder, model = files.bundled("litmus") / "x86", relmodel.load_model(model)
    names = ("SB+mfences", "INC+locks", "CoRR", "WRC", "2+2W")
    tests = relmodel.load_tests(*(folder / f"{name}.litmus" for name in names))
    assert all(confirm_all(test, model) for test in tests)
