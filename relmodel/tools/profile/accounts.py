"""Charging time to terms, and terms to the definitions and checks that a model wrote."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from relmodel import formats
from relmodel.algebra import terms
from relmodel.algebra.plan import Check, Plan, Role
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Op, Term
from relmodel.base.source import Source, Span
from relmodel.engine.batch import stated

_NOBODY = object()


def warm_up(items: Iterable[object]) -> None:
    """Import the files' parsers now, so that no test is charged for that."""
    for item in items:
        if isinstance(item, Source):
            formats.peek(item)


class Stopwatch:
    """Charges time to the innermost of nested accounts."""

    def __init__(self) -> None:
        self.seconds: dict[Hashable, float] = defaultdict(float)
        self._open: list[Hashable] = [_NOBODY]
        self._since = time.perf_counter()
        self._stopped = False

    def _settle(self) -> None:
        now = time.perf_counter()
        self.seconds[_NOBODY if self._stopped else self._open[-1]] += now - self._since
        self._since = now

    @contextmanager
    def charging(self, account: Hashable) -> Iterator[None]:
        self._settle()
        self._open.append(account)
        try:
            yield
        finally:
            self._settle()
            self._open.pop()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._settle()
        self._stopped = True
        try:
            yield
        finally:
            self._settle()
            self._stopped = False


class Owner(NamedTuple):
    """A definition, or with a role a check, however often unfolding comes by it."""

    name: str
    span: Span
    role: Role | None = None

    @classmethod
    def of(cls, check: Check) -> Owner:
        return cls(check.label, check.span, check.role)


class Ledger:
    """An operator that is evaluated belongs to the innermost definition or check that has it."""

    def __init__(self) -> None:
        self._owners: dict[Term, Owner] = {}
        #: The terms of each owner and of the definitions that it uses.
        self.uses: dict[Owner, set[Term]] = {}
        self._values: dict[Plan, list[tuple[Owner, Term]]] = {}

    def values(self, plan: Plan) -> list[tuple[Owner, Term]]:
        """Enter a plan, and return those of its owners' terms that can be evaluated alone."""
        if plan not in self._values:
            written = list(filter(None, map(stated, plan.checks)))
            parts = terms.walk(check.term for check in written if not check.implied)
            named = sorted((x for x in parts if x.op is Op.NAMED), key=lambda x: x.height)
            claims = [(Owner(*x.data), simplify(x)) for x in named]
            claims += [(Owner.of(check), check.query.term) for check in written]
            for owner, term in claims:
                for part in terms.walk([term]):
                    self.uses.setdefault(owner, set()).add(part)
                    if part.args:
                        self._owners.setdefault(part, owner)
            self._values[plan] = [x for x in dict.fromkeys(claims) if _has_value(x[1], plan)]
        return self._values[plan]

    def seconds(self, owner: Owner, clock: Stopwatch) -> tuple[float, float]:
        """Return an owner's own time, and its time with all that it uses."""
        direct = clock.seconds.get(owner, 0.0)
        spent = {term: clock.seconds.get(term, 0.0) for term in self.uses[owner]}
        own = sum(x for term, x in spent.items() if self._owners.get(term) == owner)
        return direct + own, direct + sum(spent.values())


def _has_value(term: Term, plan: Plan) -> bool:
    """Simplification may have rid the checks of an error or a choice that a definition has."""
    return not term.free and not any(
        part.op is Op.ERROR or (part.op is Op.CHOICE and part not in plan.choices)
        for part in terms.walk([term])
    )
