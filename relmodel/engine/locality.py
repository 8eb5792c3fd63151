"""Must and may bounds, from what the axioms say inside each location: that is cheap to encode."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from relmodel.algebra import terms
from relmodel.algebra.bounds import local_bound, without_closures
from relmodel.algebra.plan import Query
from relmodel.algebra.simplify import generators, simplify
from relmodel.algebra.terms import Shape, Term
from relmodel.base.limits import Deadline
from relmodel.base.memos import memo
from relmodel.engine.encoding import Encoding
from relmodel.engine.space import Space
from relmodel.query.evaluator import Evaluator
from relmodel.sat.propagation import implied

#: Enough for the coherence of about a hundred accesses to one location.
LOCAL_GATES = 1_000_000
#: Closures and transitivity take a gate for every three events. Up to this many, that is little.
_SHORT_ORDER = 16


@memo(1024)
def local(query: Query) -> Query:
    """Return a weaker form of an axiom that is not negated."""
    bound = local_bound(query.term)
    return query._replace(term=generators(bound) if query.acyclic else bound)


@memo(1024)
def _shallow(query: Query) -> Query:
    """Return a form that is weaker still: it has no closure, and sees only cycles of two edges."""
    term = without_closures(local(query).term)
    if query.acyclic:
        term = simplify(terms.intersection(term, terms.inverse(term)))
    return Query(term, acyclic=False, negated=False)


def first_encoding(
    statics: Evaluator,
    choices: Sequence[Term],
    space: Space,
    axioms: Sequence[Query],
    deadline: Deadline,
) -> Encoding | None:
    """Encode a space, with long orders already as short as po can make them.

    Like `bounded`, return None if no candidate meets the axioms.
    """
    is_long = any(x.shape is Shape.ORDER and x.nodes > _SHORT_ORDER for x in space.parts)
    encoding = Encoding(statics, choices, space, deadline, transitive=not is_long)
    return bounded(encoding, axioms, _shallow) if is_long else encoding


def bounded(
    encoding: Encoding | None, axioms: Sequence[Query], weaker: Callable[[Query], Query] = local
) -> Encoding | None:
    """Encode again, with constants for the edges that must hold and for those that cannot."""
    if not encoding:
        return None
    roots, _ = encoding.require((weaker(x) for x in axioms if not x.negated), LOCAL_GATES)
    known = implied(encoding.formula(roots).clauses, encoding.literals)
    return None if known is None else encoding.knowing(known)
