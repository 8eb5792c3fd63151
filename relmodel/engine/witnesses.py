"""Finding one allowed execution with SAT, without enumerating the others."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterator, Sequence

from relmodel.algebra.plan import Plan, Query
from relmodel.base import limits
from relmodel.base.limits import Deadline
from relmodel.engine.candidates import Candidates, to_masks
from relmodel.engine.goal import Wish
from relmodel.engine.locality import bounded, first_encoding
from relmodel.engine.long import LongSearch
from relmodel.engine.provers import ListingProver, Prover, VastProver
from relmodel.engine.space import Space, add_choices
from relmodel.engine.symmetry import with_twins_ordered
from relmodel.events.skeletons import Skeleton
from relmodel.program.expressions import Apply, Expr
from relmodel.program.logic import all_of
from relmodel.query.evaluator import Evaluator

#: Encoding acyclicity takes about n^3/3 gates for n events.
_LONG = 64
#: Where it can be encoded, that is better for a hard problem: the solver learns more.
_LAZY_ROUNDS = 64
#: With guards and more events or threads than these, there are too many candidates to list.
_VAST, _MANY_THREADS = 48, 8


def is_long(skeleton: Skeleton) -> bool:
    return len(skeleton.events) > _LONG


def _is_vast(skeleton: Skeleton) -> bool:
    is_large = len(skeleton.events) > _VAST or len(skeleton.paths) > _MANY_THREADS
    return bool(skeleton.guards) and is_large


def _asked(wish: Wish) -> Expr:
    """Return a proposition that tells apart the threads that any of a wish's does."""
    parts = [wish.proposition, *(case.proposition for case in wish.cases)]
    return parts[0] if set(parts[1:]) == {1} else Apply("in turn", tuple(parts))


class Proposer:
    """Proposes candidates for the evaluator to confirm; if it runs out, there is no witness."""

    def __init__(
        self, statics: Evaluator, plan: Plan, space: Space, deadline: Deadline, by_symmetry: bool
    ) -> None:
        self._statics, self._plan, self._space, self._deadline = statics, plan, space, deadline
        self._by_symmetry = by_symmetry
        self._spaces: dict[Expr, Space] = {}
        self._long: dict[Expr, tuple[Space, LongSearch]] = {}
        self._provers: dict[Hashable, Prover | None] = {}

    def proposals(self, wish: Wish, most: int) -> Iterator[Candidates]:
        """Yield, in growing batches, candidates that include all that a wish is for."""
        space = self._space_for(_asked(wish))
        if is_long(space.skeleton) and not space.skeleton.guards and not space.twins:
            left = []
            for case in wish.cases:
                queries = [*wish.queries, *case.queries]
                proposition = all_of([wish.proposition, case.proposition])
                if not (yield from self._long_proposals(queries, proposition)):
                    left.append(case)
            wish = wish._replace(cases=left)
        if wish.cases and (prover := self._prover(space, wish.queries)):
            for table in prover.solutions(wish, most):
                yield Candidates(space, table.shape[1], to_masks(table))

    def _long_proposals(
        self, queries: Sequence[Query], proposition: Expr
    ) -> Generator[Candidates, None, bool]:
        """Return whether those were all."""
        if found := self._long_search(proposition):
            narrowed, long = found
            can_encode = len(narrowed.skeleton.events) <= limits.ORDERED_EVENTS
            for count, values in enumerate(long.rounds(queries)):
                if values is not None:
                    yield Candidates(narrowed, 1, to_masks(values[:, None]), long.cycle)
                if can_encode and count >= _LAZY_ROUNDS:
                    return False
        return True

    def _space_for(self, proposition: Expr) -> Space:
        if self._by_symmetry and proposition not in self._spaces:
            self._spaces[proposition] = with_twins_ordered(
                self._statics, self._plan, self._space, proposition
            )
        return self._spaces.get(proposition, self._space)

    def _long_search(self, proposition: Expr) -> tuple[Space, LongSearch] | None:
        """As a filter, a proposition leaves most reads of a long test a single source."""
        if proposition not in self._long:
            space, choices = self._space, self._plan.choices
            if proposition != 1:
                old = space.skeleton
                skeleton = Skeleton(old.test.narrowed(proposition), old.paths, old.serial)
                if not skeleton.feasible:
                    return None
                add_choices(self._statics, [space := Space(skeleton, space.number)], choices)
            self._long = {
                proposition: (space, LongSearch(self._statics, choices, space, self._deadline))
            }
        return self._long[proposition]

    def _prover(self, space: Space, queries: Sequence[Query]) -> Prover | None:
        """Questions that have the same twins and axioms share their bounds, gates and solver."""
        axioms = tuple(query for query in queries if query in self._plan.pruning)
        if (key := (axioms, *map(tuple, space.twins))) not in self._provers:
            self._provers[key] = self._new_prover(space, axioms)
        return self._provers[key]

    def _new_prover(self, space: Space, axioms: Sequence[Query]) -> Prover | None:
        first = first_encoding(self._statics, self._plan.choices, space, axioms, self._deadline)
        if first and _is_vast(space.skeleton):
            return VastProver(first, axioms, len(space.skeleton.paths))
        encoding, has_all = bounded(first, axioms), len(axioms) >= len(self._plan.pruning)
        return ListingProver(encoding, axioms, has_all) if encoding else None
