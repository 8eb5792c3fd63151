"""One candidate, taken out of its batch and described in the test's own terms."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

import numpy as np

from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Plan, Predicate
from relmodel.algebra.terms import Op, Term
from relmodel.engine.batch import Evaluation
from relmodel.engine.candidates import Candidates, to_masks
from relmodel.engine.tally import self_dependent
from relmodel.events.values import Spread
from relmodel.tools.explain.edges import Deriver
from relmodel.tools.explain.events import MINOR_TAGS, UNKNOWN, accessed, described
from relmodel.tools.explain.explanation import (
    MOST_LISTED,
    Axiom,
    Execution,
    Position,
    Thread,
    Violation,
    touched,
)
from relmodel.tools.explain.routes import Graph


class Example:
    """The first of the candidates in a mask."""

    def __init__(self, plan: Plan, candidates: Candidates, mask: int) -> None:
        self._plan, self._skeleton = plan, candidates.space.skeleton
        # Values that depend on themselves are harder to follow.
        mask = (mask & candidates.values.determined) or mask
        #: The lowest bit of the mask.
        self.bit = mask & -mask
        picks = [int(bool(variable & self.bit)) for variable in candidates.masks]
        self._candidate = Candidates(candidates.space, 1, picks, candidates.cycle)

    @cached_property
    def deriver(self) -> Deriver:
        evaluator = Evaluation.apart(self._plan.choices, [self._candidate])

        def evaluate(term: Term) -> Graph:
            edges = evaluator.value(term)
            if edges.notes is not None:
                edges = edges.where(edges.notes[:, 0] & 1 == 1)
            sources, rows = np.unique(edges.src, return_inverse=True)
            bits = np.zeros((len(sources), len(self._skeleton.events)), np.bool_)
            bits[rows, edges.dst] = True
            return Graph(dict(zip(sources.tolist(), to_masks(bits), strict=True)))

        return Deriver(evaluate)

    def violation(self, check: Check, *, chosen: bool = True) -> Violation:
        """Without `chosen`, some `with` had nothing to choose from, so co may mean nothing."""
        edges, member = self.deriver.counterexample(
            check.predicate, check.term, self._candidate.cycle
        )
        if check.implied and check.predicate is Predicate.ACYCLIC:
            # These only say that the events are among those to be ordered.
            edges = tuple(edge for edge in edges if not edge.aside)
        execution = self.execution if self._is_short else self._excerpt(touched(edges) | {*member})
        execution = execution if chosen else replace(execution, co=())
        return Violation(_axiom(check), execution, edges, member)

    @cached_property
    def _is_short(self) -> bool:
        events = self._skeleton.events[self._skeleton.starts[0] :]
        return sum(not event.tags & MINOR_TAGS for event in events) <= MOST_LISTED

    @cached_property
    def execution(self) -> Execution:
        return self._execution(None)

    @cached_property
    def co(self) -> Term:
        parts = terms.walk(check.term for check in self._plan.checks)
        co = (x for x in parts if x.op is Op.NAMED and x.data.text == "co" and not x.free)
        return next(co, terms.NOTHING)

    def _excerpt(self, events: set[int]) -> Execution:
        """Keep to some events, and the writes that they read."""
        sources = {write for write, read in self.deriver.pairs(terms.RF) if read in events}
        return self._execution(events | sources)

    def _execution(self, kept: set[int] | None) -> Execution:
        def graph(term: Term) -> Graph:
            whole = self.deriver.pairs(term)
            return whole if kept is None else whole.within(sum(1 << event for event in kept))

        order = graph(self.co)
        return Execution(
            threads=tuple(
                Thread(
                    thread.name or f"P{i}",
                    tuple((name, _instance(key)) for name, key in thread.scopes),
                )
                for i, thread in enumerate(self._skeleton.test.threads)
            ),
            events=described(self._skeleton, self._value, kept),
            state=self._state(),
            rf=tuple(graph(terms.RF)),
            co=tuple(order if self._is_short else order.covering()),
            shown={name: tuple(graph(term)) for name, term in self._plan.shown.items()},
            is_excerpt=kept is not None,
        )

    def _state(self) -> tuple[tuple[str, str], ...]:
        test, values = self._skeleton.test, self._candidate.values
        if values.determined:
            state = [_only(values.observed(i)) for i in range(test.shown)]
        else:
            state = [str(value) for value in next(self_dependent(self._candidate, 1))[0]]
        return tuple((x.label, value) for x, value in zip(test.observed, state, strict=False))

    def _value(self, number: int) -> str:
        spreads = accessed(self._skeleton, self._candidate.values, number)
        return "->".join(map(_only, spreads))


def _only(spread: Spread) -> str:
    return next((str(value) for value, holds in spread.items() if holds), UNKNOWN)


def _instance(key: Hashable) -> str:
    """A key may be a path from the outermost scope, which the enclosing scopes already give."""
    return "".join(map(str, key[-1:])) if isinstance(key, tuple) else str(key)


def _axiom(check: Check) -> Axiom:
    span = check.span
    first, *later = span.source.text[span.offset :].split("\n")
    # A statement goes on for as long as its lines are indented further than its first.
    more = takewhile(lambda line: line.strip() and not line[: span.column].strip(), later)
    text = " ".join(" ".join([first, *more]).split())
    predicate = "~" * check.negated + check.predicate.value
    return Axiom(check.label, predicate, text, Position.of(span), check.implied)
