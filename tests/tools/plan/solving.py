"""Running clingo on what `relmodel plan` prints, and holding it to our own outcome."""

from collections import Counter

import clingo

import relmodel


def answer_sets(program):
    """Any message from clingo, even of an undefined atom, is a failure."""
    messages = []
    control = clingo.Control(["0"], logger=lambda _, message: messages.append(message))
    try:
        control.add("base", [], program)
        control.ground([("base", [])])
    finally:
        assert not messages, messages
    with control.solve(yield_=True) as found:
        return [model.symbols(shown=True) for model in found]


def arguments(atoms, predicate):
    rows = (atom.arguments for atom in atoms if atom.name == predicate)
    return [
        tuple(x.string if x.type is clingo.SymbolType.String else str(x) for x in row)
        for row in rows
    ]


def assert_agrees(test, model, settings=None):
    """Return how many executions both find."""
    outcome = relmodel.check(test, model, settings)
    found = answer_sets(relmodel.plan(model, facts=test, settings=settings))
    assert len({frozenset(atoms) for atoms in found}) == len(found)
    assert not [message for atoms in found for message in arguments(atoms, "error")]
    states = Counter(frozenset(arguments(atoms, "final")) for atoms in found)
    assert states == {
        frozenset(zip(outcome.labels, map(str, state), strict=True)): count
        for state, count in outcome.states.items()
    }
    assert {name for atoms in found for (name,) in arguments(atoms, "flag")} == outcome.flags
    return len(found)
