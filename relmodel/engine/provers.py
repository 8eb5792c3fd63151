"""One solver for the wishes about one encoding, and what to do when a proof turns out hard."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import cached_property
from math import inf

from relmodel.algebra.plan import Query
from relmodel.engine.encoding import Encoding
from relmodel.engine.goal import Wish
from relmodel.program.logic import all_of
from relmodel.query.relation import Array
from relmodel.sat.circuit import FALSE
from relmodel.sat.enumeration import Search, raced, survey_cost
from relmodel.sat.solver import CircuitLister

#: Gates that take about as long to encode as the first few proposals take to evaluate.
_FIRST_BUDGET, _GROWTH = 200_000, 8
#: With axioms left out, more are encoded after so many proposals, or nanoseconds for each gate.
_PATIENCE, _RIVAL_PER_GATE = 32, 10_000
#: Nanoseconds, of which `raced` allows a part: for a brief wish, and before lemmas are tried.
_BRIEF, _HARD = 5e7, 4e8
#: Lemmas that turn out useless take a small part of so many nanoseconds of listing.
_WORTH_LEMMAS = 2e9
#: More threads have so many orders that a proof takes many conflicts, however small its formula.
_FEW_THREADS = 4


class Prover(ABC):
    """Costly queries are encoded only once the others have let too many wrong proposals through."""

    #: Whether the formula is for the solver alone, which as a rule has to refute it.
    _is_vast = False

    def __init__(self, encoding: Encoding, axioms: Sequence[Query], is_deep: bool = False) -> None:
        self._encoding, self._axioms = encoding, axioms
        #: The literals that the solver knows to be true.
        self._required: set[int] = set()
        self._lister = CircuitLister(encoding.circuit, encoding.literals, is_deep)
        self._lister.require([clause for clauses in encoding.domains for clause in clauses])
        self._has_single_values = self._has_lemmas = False

    def solutions(self, wish: Wish, most: int) -> Iterator[Array]:
        # Most gates of a vast formula are never sent to the solver, and cost little.
        gates = _FIRST_BUDGET * (_GROWTH if self._is_vast else 1)
        while True:
            question, whole = self._pose(wish, self._encoding.circuit.size + gates)
            if question == FALSE:
                return
            if whole:
                break
            for table in raced(self._lister, [_RIVAL_PER_GATE * gates], most, [question]):
                yield table
                if self._lister.found > _PATIENCE:
                    break
            if self._lister.finished:
                return
            gates *= _GROWTH
        if wish.is_brief:
            yield from self._within([_BRIEF], question, most)
            return
        if not self._has_single_values:
            self._has_single_values = True
            self._lister.require(self._encoding.single_values(self._axioms))
        yield from self._all(question, most)

    def _within(
        self, rivals: Iterable[float], question: int, most: int
    ) -> Generator[Array, None, bool]:
        """Yield solutions while the solver has its chance. Return whether they were all."""
        yield from raced(self._lister, rivals, most, [question])
        return self._lister.finished

    def _add_lemmas(self) -> None:
        self._has_lemmas = True
        for lemma in (lemmas := self._encoding.lemmas()):
            self._lister.require(lemma.clauses, lemma.premises)
            self._lister.add(lemma.conclusions)
        for lemma in lemmas:
            self._lister.try_to_prove(lemma.conjectures)

    @abstractmethod
    def _all(self, question: int, most: int) -> Iterator[Array]:
        """Yield all solutions, however long that takes."""

    def _pose(self, wish: Wish, budget: int) -> tuple[int, bool]:
        """Tell the solver what always holds, and return a literal that asks for the rest.

        Also return whether all the queries have fitted in the budget.
        """
        encoding, circuit = self._encoding, self._encoding.circuit
        required, whole = encoding.require(self._axioms, budget, self._is_vast)
        required += encoding.constraints
        clauses = [[x] for x in dict.fromkeys(required) if x not in self._required]
        cases = []
        for queries, proposition in wish.cases:
            further = (x for x in (*wish.queries, *queries) if x not in self._axioms)
            asked, fits = encoding.require(further, budget, self._is_vast)
            asked += encoding.meeting(all_of([wish.proposition, proposition]))
            whole &= fits
            if FALSE not in asked:
                cases.append(int(circuit.fresh(1)[0]))
                clauses += ([-cases[-1], x] for x in dict.fromkeys(asked))
        if FALSE in required or not cases:
            return FALSE, whole
        question = int(circuit.fresh(1)[0])
        self._required.update(required)
        self._lister.require([*clauses, [-question, *cases]])
        return question, whole


class ListingProver(Prover):
    """Where a proof is hard, it can be quicker to list all allowed candidates."""

    def __init__(self, encoding: Encoding, axioms: Sequence[Query], has_all: bool) -> None:
        super().__init__(encoding, axioms)
        self._has_all, self._is_listed = has_all, False
        # Later, this would bring in the gates of all values that some wish has asked about.
        self._single_values = encoding.single_values(axioms)

    def solutions(self, wish: Wish, most: int) -> Iterator[Array]:
        return iter(()) if self._is_listed else super().solutions(wish, most)

    def _all(self, question: int, most: int) -> Iterator[Array]:
        if not self._has_lemmas:
            if (yield from self._within(self._rivals(_HARD), question, most)):
                return
            if self._listing_cost() > _WORTH_LEMMAS:
                self._add_lemmas()
        if not self._has_lemmas or not (yield from self._within(self._rivals(), question, most)):
            yield from self._everything.tables(most)
            self._is_listed = True

    @cached_property
    def _everything(self) -> Search:
        formula = self._encoding.formula(sorted(self._required), further=self._single_values)
        return Search(formula, self._encoding.circuit.deadline)

    def _listing_cost(self) -> float:
        return self._everything.tree_cost() if self._has_all else inf

    def _rivals(self, most: float = inf) -> Iterator[float]:
        yield survey_cost(self._lister)
        yield min(self._listing_cost(), most)


class VastProver(Prover):
    """There are too many candidates to list, so the solver has to finish."""

    _is_vast = True

    def __init__(self, encoding: Encoding, axioms: Sequence[Query], threads: int) -> None:
        super().__init__(encoding, axioms, is_deep=threads > _FEW_THREADS)

    def _all(self, question: int, most: int) -> Iterator[Array]:
        if not self._has_lemmas:
            if (yield from self._within([_HARD], question, most)):
                return
            self._add_lemmas()
        yield from self._within([inf], question, most)
