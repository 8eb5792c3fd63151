"""What a model says about launches."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from relmodel.algebra.plan import Query, Role
from relmodel.algebra.terms import NOTHING, Term
from relmodel.base.errors import UnsupportedError
from relmodel.base.memos import memo
from relmodel.engine.launches.bounds import Bounder, leaves, shape_axioms
from relmodel.engine.model import Model
from relmodel.program.architecture import Architecture, Question

# A trace has only the events that its values lead to, so it can show no value that leads to itself.
_ASKED = """
acyclic rf | addr | data | ctrl | rmw as launch-no-thin-air
flag ~empty co as launch-co
"""
_RACES = "flag ~empty data-races as launch-races"


class Rules(NamedTuple):
    axioms: list[Query]
    #: rf and the choices.
    inputs: list[Term]
    co: Term
    races: Term
    bounder: Bounder
    #: The axiom that would take the most gates, and that a solution hardly ever breaks.
    no_thin_air: Query


@memo(8)
def rules(model: Model, architecture: Architecture, race_flags: frozenset[str]) -> Rules:
    question = Question(_ASKED + _RACES if race_flags else _ASKED)
    asking = replace(architecture, question=question, race_flags=race_flags)
    plan = model.plan(asking, frozenset(), {})
    if plan.error:
        raise plan.error
    stated = [x for x in plan.checks if x.role is Role.ASSERTION and not x.implied]
    if plan.facts or model.is_detailed(architecture) or not all(x.query.trivial for x in stated):
        raise UnsupportedError("for a kernel, a model that is catdep, asserts or takes sets apart")
    asked = {check.name: check.query for check in plan.checks}
    co, races = asked["launch-co"].term, asked["launch-races"].term if race_flags else NOTHING
    inputs = leaves([co, races, *(query.term for query in plan.axioms)])
    shapes = (query for leaf in inputs for query in shape_axioms(leaf))
    axioms = list(dict.fromkeys([*plan.axioms, *shapes]))
    bounder = Bounder(inputs, plan.axioms)
    return Rules(axioms, inputs, co, races, bounder, asked["launch-no-thin-air"])
