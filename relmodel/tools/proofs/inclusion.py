"""Proofs that one relation lies inside another. False means only that none was found."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, product, starmap

from relmodel.algebra import terms
from relmodel.algebra.terms import ID, NOTHING, Kind, Op, Term
from relmodel.base.limits import Deadline
from relmodel.tools.proofs import laws, normal
from relmodel.tools.proofs.automata import accepting, automaton
from relmodel.tools.proofs.logic import ENDS, Logic, atoms, sources, targets
from relmodel.tools.proofs.normal import ALL, both, either, memoised, operands, test, then
from relmodel.tools.proofs.paths import Reader
from relmodel.tools.proofs.samples import Samples

#: What one attempt may take. Steps are counted, so that a proof does not depend on the machine.
_STEPS = 2_500


class _ExhaustedError(Exception):
    pass


def _is_recursive(term: Term) -> bool:
    return (term.args[0] if term.op is Op.INVERSE else term).op is Op.COMPONENT


def _is_compound(atom: Term) -> bool:
    return atom.op in (Op.SEQUENCE, Op.CLOSURE) or _is_recursive(atom)


@memoised
def _alternatives(whole: Term) -> tuple[Term, ...]:
    """Return relations that lie inside one by its very shape, and together make it up."""
    found = dict.fromkeys(normal.arms(whole))
    pending = list(found)
    while pending:
        term = pending.pop()
        inner: Iterable[Term] = ()
        if term.op is Op.CLOSURE:
            inner = normal.arms(term.args[0])
        elif term.op is Op.COMPONENT and terms.is_monotone(recursion := term.args[0]):
            body = normal.unfolded(recursion, normal.components(recursion))[term.data]
            inner = normal.arms(normal.normal(body))
        elif term.op is Op.INVERSE and term.args[0].op is Op.COMPONENT:
            inner = map(normal.converse, _alternatives(term.args[0]))
        new = [x for x in inner if x not in found]
        pending += new
        found |= dict.fromkeys(new)
    return tuple(found)


class Prover:
    """Terms are in normal form, without free variables."""

    def __init__(self, known: laws.Laws, deadline: Deadline) -> None:
        self._deadline, self._steps = deadline, _STEPS
        self._transitive = [x for r in known.transitive for x in (r, normal.converse(r))]
        empty = [normal.normal(term) for term in known.empty]
        self._logic = logic = Logic(empty)
        self.refutes = Samples(known).refute
        self.transitions = automaton(self._transitive)
        self.split = cache(self._split)
        self._reader = Reader(self.transitions, accepting, self.split)
        self._proved: dict[tuple[Term, Term], bool] = {}
        # The laws speak of edges, and a path remembers only the sets that its last event is in.
        for leaf in (terms.RF, *self._transitive):
            for edges in (leaf, normal.converse(leaf)):
                for events in (laws.R, laws.W, normal.negation(laws.IW)):
                    if not logic.is_possible([logic.holds(edges), -logic.holds(events)]):
                        logic.imply(terms.domain(edges), events)

    def attempt(self, proof: Callable[[], bool]) -> bool:
        """Give a proof its share of work."""
        self._steps = _STEPS
        try:
            return proof()
        except _ExhaustedError:
            self._proved = {claim: True for claim, proved in self._proved.items() if proved}
            return False

    def _step(self) -> None:
        self._deadline.check()
        self._steps -= 1
        if self._steps < 0:
            raise _ExhaustedError

    def includes(self, part: Term, whole: Term) -> bool:
        if part.kind is Kind.SET:
            part, whole = test(part), test(whole)
        if (part, whole) not in self._proved:
            # A proof may not rest on itself.
            self._proved[part, whole] = False
            self._proved[part, whole] = self._includes(part, whole)
        return self._proved[part, whole]

    def _includes(self, part: Term, whole: Term) -> bool:
        options = _alternatives(whole)
        if part is NOTHING or whole is ALL or part in options:
            return True
        if self.refutes(part, whole):
            return False
        self._step()
        if part.op is Op.UNION:
            return all(self.includes(arm, whole) for arm in part.args)
        if part.op is Op.COMPONENT:
            return self._by_induction(part, whole)
        if _is_recursive(part):
            return self.includes(part.args[0], normal.converse(whole))
        bodies = (x for option in options if _is_recursive(option) for x in _alternatives(option))
        return (
            any(self._by_parts(part, option) for option in options)
            or self._as_one_edge(part, options)
            or self._reader.accepts(part, [whole, *bodies])
        )

    def _by_parts(self, part: Term, whole: Term) -> bool:
        """Most of a refactored term is as it was, so compare the pieces that differ."""
        if whole.op is Op.CLOSURE:
            return part.op is Op.CLOSURE and self.includes(part.args[0], whole)
        if whole.op is not Op.SEQUENCE:
            return False
        ours, theirs = operands(Op.SEQUENCE, part), whole.args
        for i, j in sorted(product(range(len(ours) + 1), range(1, len(theirs))), key=sum):
            halves = (then(*ours[:i]), then(*theirs[:j])), (then(*ours[i:]), then(*theirs[j:]))
            if not any(starmap(self.refutes, halves)) and all(starmap(self.includes, halves)):
                return True
        return False

    def _by_induction(self, part: Term, whole: Term) -> bool:
        """A least fixed point lies inside any relations that its bodies do not lead out of.

        Those are sought among the whole and its recursions, by dropping the ones that fail.
        """
        recursion = part.args[0]
        if not terms.is_monotone(recursion):
            return False
        others = dict.fromkeys(x.args[0] for x in _alternatives(whole) if x.op is Op.COMPONENT)
        guesses = dict.fromkeys([whole, *(x for other in others for x in normal.components(other))])
        own = normal.components(recursion)
        bounds = [[x for x in guesses if x.kind is y.kind and not self.refutes(y, x)] for y in own]
        while bounds[part.data]:
            values = [both(x, y.kind) for x, y in zip(bounds, own, strict=True)]
            bodies = map(normal.normal, normal.unfolded(recursion, values))
            pairs = zip(bodies, bounds, strict=True)
            kept = [[x for x in bound if self.includes(body, x)] for body, bound in pairs]
            if kept == bounds:
                return any(x in _alternatives(whole) or x is whole for x in bounds[part.data])
            bounds = kept
        return False

    def _as_one_edge(self, part: Term, options: Iterable[Term]) -> bool:
        """The automaton cannot follow a path through a complement, or know that `int` has loops."""
        if part.op is not Op.IDENTITY:
            cores = {x: normal.ends(x)[1] for option in options for x in normal.spread(option)}
            options = [x for x in cores if cores[x].op in (Op.INTERSECTION, Op.DIFFERENCE)]
        whole = either(options)
        return not self.refutes(part, whole) and all(map(all, self.split(part, (whole,))))

    def _split(self, edge: Term, labels: tuple[Term, ...]) -> list[list[bool]]:
        """Return cases that cover all edges of a relation, each with the labels that they have."""
        self._step()
        holds = self._logic.holds
        found = list(dict.fromkeys(x for term in (edge, *labels) for x in atoms(term)))
        relations = [x for x in found if x.kind is Kind.RELATION]
        domains = [x for x in found if x.op is Op.DOMAIN]
        # Only a domain that is to be shown, or that is denied, is worth a proof.
        given = operands(Op.INTERSECTION, both([sources(edge), targets(edge)]))
        wanted = {x for label in labels for x in atoms(label)}
        asked = [x for x in domains if x in wanted or normal.negation(x) in given]
        if asked:
            own = (x for x in atoms(edge) if x.kind is Kind.RELATION and x is not ID)
            domains += [terms.domain(y) for x in own for y in (x, normal.converse(x))]
        watched = [holds(x) for x in (*relations, *self._transitive)]
        watched += [holds(x, end) for x in domains for end in ENDS]

        def add_lemma(true: set[int]) -> bool:
            self._step()
            # No lemma can rule out what happens in a sample.
            if self.refutes(edge, either(x for x in labels if holds(x) not in true)):
                return False
            lemmas = chain(
                self._of_edges(edge, relations, true), self._of_domains(domains, asked, true)
            )
            if lemma := next(lemmas, None):
                self._logic.add(lemma)
            return bool(lemma)

        literals = [holds(label) for label in labels]
        cases = self._logic.cases(holds(edge), literals, watched, add_lemma)
        return [[x in case for x in literals] for case in cases]

    def _of_edges(self, edge: Term, found: Sequence[Term], true: set[int]) -> Iterator[list[int]]:
        """Yield clauses that a solution breaks, as it takes compound relations for unrelated."""
        holds = self._logic.holds
        false = [x for x in (*found, *self._transitive) if holds(x) not in true]
        false = sorted(dict.fromkeys(false), key=lambda x: x.height)
        present = [x for x in found if holds(x) in true and any(map(_is_compound, [x, *false]))]
        within = [normal.between(sources(edge), x, targets(edge)) for x in present]
        for part in (*present, *within):
            for whole in self._covers(part, false):
                if self.includes(part, whole):
                    yield [-holds(part), holds(whole)]

    def _covers(self, part: Term, options: list[Term]) -> list[Term]:
        """Return unions of few of some relations, which may have all the edges of another."""
        if self.refutes(part, either(options)):
            return []
        if single := [x for x in options if not self.refutes(part, x)]:
            return single
        for option in options[:]:
            if not self.refutes(part, either(fewer := [x for x in options if x is not option])):
                options = fewer
        return [either(options)]

    def _of_domains(
        self, found: Sequence[Term], asked: Sequence[Term], true: set[int]
    ) -> Iterator[list[int]]:
        holds = self._logic.holds
        for end in ENDS:
            if false := [x for x in asked if holds(x, end) not in true]:
                missed = either(then(x.args[0], ALL) for x in false)
                for events in found:
                    if holds(events, end) in true and self.includes(events.args[0], missed):
                        yield [-holds(events, end), *(holds(x, end) for x in false)]
