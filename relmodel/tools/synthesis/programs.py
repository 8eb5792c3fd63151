"""All programs of one size with all their outcomes, as variables and clauses.

Each of n slots holds one part of a form; a thread is a run of slots. Event i is the initial write
of the location that slot i is the first to access, if it is. Event n + i is slot i's own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise, permutations, product
from typing import Protocol

from pysat.card import CardEnc, EncType

from relmodel.algebra import terms
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.base.errors import UnsupportedError
from relmodel.query.base import BASE_RELATIONS, Base
from relmodel.sat.circuit import FALSE, TRUE, Clause
from relmodel.tools.synthesis.formula import Edges, Gates, Symbols
from relmodel.tools.synthesis.vocabulary import Part, Vocabulary
from relmodel.tools.synthesis.writers.sketch import Action

Pairs = dict[tuple[int, int], int]
_DEPENDENCIES = ("addr", "data", "ctrl")
#: Past this many literals, a clause for each pair of them is too many.
_MOST_PAIRED = 64


class Columns(Protocol):
    """What `EventTable` would say of unknown events."""

    #: Whether each event exists.
    exists: list[int]

    def same(self, column: str, a: int, b: int) -> int: ...

    def rises(self, column: str, a: int, b: int) -> int: ...


def decided(base: Base, columns: Columns, gates: Gates) -> Edges:
    """Return one of the engine's base relations."""
    same = columns.same

    def holds(a: int, b: int) -> int:
        tests = [same(column, a, b) for column in base.same]
        if base.rising and FALSE not in tests:
            tests.append(columns.rises(base.rising, a, b))
        if apart := base.different:
            tests += (gates.or_(same(apart, a, a), same(apart, b, b)), -same(apart, a, b))
        return gates.every((*tests, columns.exists[a], columns.exists[b]))

    events = [event for event, exists in enumerate(columns.exists) if exists != FALSE]
    return {(a, b): holds(a, b) for a, b in product(events, events)}


class Programs:
    def __init__(self, vocabulary: Vocabulary, size: int, gates: Gates) -> None:
        self.vocabulary, self._gates, self._size = vocabulary, gates, size
        self.slots = slots = range(size)
        self.events = range(2 * size)
        # Register events come after these, for the models that see them.
        self.symbols = Symbols(vocabulary.test, (2 + len(vocabulary.registers)) * size, gates)
        self.clauses: list[Clause] = []
        #: The variables that make up a program and an outcome.
        self.variables: list[int] = []
        self.base = cache(self._base_term)
        #: For each slot, whether it has each part.
        self.parts = [
            {x: self._new() for x in vocabulary.parts if x.position <= i < size - x.remaining}
            for i in slots
        ]
        #: For each slot, whether a thread starts there.
        self.starts = [TRUE, *(self._new() for _ in slots[1:])]
        self._thread = {
            (i, j): gates.every(-x for x in self.starts[min(i, j) + 1 : max(i, j) + 1])
            for i, j in product(slots, slots)
        }
        self._instance = self._same_instance()
        #: For two slots, whether they access one location.
        self.location = self._equivalence(self.where(lambda part: part.located))
        #: For each level, and two slots, whether their threads are in one group.
        self.groups = {x: self._equivalence([TRUE] * size) for x in vocabulary.writer.levels}
        self._shape_threads()
        if not vocabulary.writer.mixes_locks:
            locks = self.where(lambda part: part.form.action is Action.LOCK)
            pairs = ((i, j) for i, j in permutations(slots, 2) if locks[i] != FALSE)
            self.clauses += [[-self.location[i, j], -locks[i], locks[j]] for i, j in pairs]
        #: For each kind of dependency, whether it goes from a read to the form at a later slot.
        self.sources = {kind: self._dependency(kind) for kind in _DEPENDENCIES}
        self._initial = [
            gates.every([self.location[i, i], *(-self.location[j, i] for j in range(i))])
            for i in slots
        ]
        self.exists = [*self._initial, *self.where(lambda part: part.real)]
        #: For two events, whether one reads the other, and for each slot whether its write is last.
        self.rf, self.final = self._reads_from(), self._final_writes()
        universe = self.set_of(self.exists)
        self._inputs = {
            terms.RF: self.symbols.leaf(Kind.RELATION, self.rf),
            terms.FW: self.set_of([FALSE] * size + self.final),
            terms.EVENTS: universe,
            terms.universe(Kind.RELATION): terms.product(universe, universe),
        }

    def _new(self, *only_if: int) -> int:
        if FALSE in only_if:
            return FALSE
        self.variables.append(variable := self._gates.variable())
        self.clauses += [[-variable, condition] for condition in only_if]
        return variable

    def _one_if(self, condition: int, literals: Iterable[int]) -> None:
        """At most one of the literals is true, and one is if the condition holds."""
        possible = [literal for literal in literals if literal != FALSE]
        self.clauses.append([-condition, *possible])
        if len(possible) <= _MOST_PAIRED:
            self.clauses += ([-a, -b] for a, b in combinations(possible, 2))
            return
        counter = CardEnc.atmost(possible, 1, self._gates.variables, encoding=EncType.seqcounter)
        self._gates.fresh(counter.nv - self._gates.variables)
        self.clauses += counter.clauses

    def where(self, test: Callable[[Part], object]) -> list[int]:
        """Return, for each slot, whether its part passes a test."""
        return [self._gates.some(x for part, x in at.items() if test(part)) for at in self.parts]

    def _equivalence(self, members: Sequence[int]) -> Pairs:
        same = {(i, i): members[i] for i in self.slots}
        for i, j in combinations(self.slots, 2):
            same[i, j] = same[j, i] = self._new(members[i], members[j])
        triples = permutations(self.slots, 3)
        self.clauses += [[-same[i, j], -same[j, k], same[i, k]] for i, j, k in triples if i < k]
        return same

    def _shape_threads(self) -> None:
        parts = self.vocabulary.parts
        for i, here in enumerate(self.parts):
            self._one_if(TRUE, here.values())
            for number, part in enumerate(parts):
                if part in here and part.remaining:
                    this, following = here[part], self.parts[i + 1][parts[number + 1]]
                    self.clauses += [[-this, following], [this, -following]]
                    self.clauses.append([-this, -self.starts[i + 1]])
                    rest = parts[number + 1 : number + 1 + part.remaining]
                    for j, other in enumerate(rest, i + 1):
                        if part.located and other.located:
                            self.clauses.append([-this, self.location[i, j]])
        nested = [self._thread, *self.groups.values()]
        for inner, outer in pairwise(nested):
            self.clauses += [[-inner[x], outer[x]] for x in combinations(self.slots, 2)]

    def _dependency(self, kind: str) -> Pairs:
        """Choose for the form that starts at each slot at most one read that it depends on."""
        writer = self.vocabulary.writer
        reads = self.where(lambda part: part.reads)
        takes = self.where(lambda x: not x.position and kind in writer.dependencies(x.form))
        pairs = combinations(self.slots, 2)
        sources = {(i, j): self._new(reads[i], takes[j], self._thread[i, j]) for i, j in pairs}
        for j in self.slots:
            self._one_if(takes[j] if kind == "ctrl" else FALSE, (sources[i, j] for i in range(j)))
        return sources

    def _reads_from(self) -> Pairs:
        size, same, rf = self._size, self.location, {}
        writes, instance = self.where(lambda part: part.writes), self._instance
        for j, reads in enumerate(self.where(lambda part: part.reads)):
            for i in self.slots:
                initial = self._initial[i] if i <= j else FALSE
                rf[i, size + j] = self._new(reads, initial, same[i, j])
                # No read sees a write of its own instruction.
                apart = FALSE if i == j else -instance[i, j]
                rf[size + i, size + j] = self._new(reads, writes[i], same[i, j], apart)
            self._one_if(reads, (rf[i, size + j] for i in range(2 * size)))
        return rf

    def _final_writes(self) -> list[int]:
        writes = self.where(lambda part: part.writes)
        final = [self._new(write) for write in writes]
        for i in self.slots:
            rivals = (self._gates.and_(final[j], self.location[i, j]) for j in self.slots)
            self._one_if(writes[i], rivals)
        return final

    def _same_instance(self) -> Pairs:
        continues = self.where(lambda part: part.continues)
        return {
            (i, j): self._gates.every(continues[min(i, j) + 1 : max(i, j) + 1])
            for i, j in self._thread
        }

    def meaning(self, term: Term) -> Term | None:
        """Return what stands here for a leaf of a model's terms."""
        return self.base(term) if term.op is Op.BASE else self._inputs.get(term)

    def set_of(self, members: Sequence[int]) -> Term:
        return self.symbols.leaf(Kind.SET, {(i, i): x for i, x in enumerate(members)})

    def _base_term(self, term: Term) -> Term:
        name = term.data
        if name.startswith("@"):
            raise UnsupportedError("the search cannot take a model that names a location")
        if term.kind is Kind.SET:
            initial = [x if name in self.vocabulary.initial_tags else FALSE for x in self._initial]
            return self.set_of(initial + self.where(lambda part: name in part.tags))
        if base := BASE_RELATIONS.get(name):
            return self.symbols.leaf(Kind.RELATION, decided(base, self, self._gates))
        return self.between_slots(*self._scoped(name), *self._listed(name), *self.linked(name))

    def between_slots(self, *edges: tuple[tuple[int, int], int]) -> Term:
        """Return a relation, less the edges of the slots that have no event."""
        gates, size, exists = self._gates, self._size, self.exists
        found: Pairs = {}
        for (i, j), literal in edges:
            a, b = size + i, size + j
            real = gates.every((literal, exists[a], exists[b]))
            found[a, b] = gates.or_(found.get((a, b), FALSE), real)
        return self.symbols.leaf(Kind.RELATION, found)

    def rises(self, column: str, a: int, b: int) -> int:
        """No column that a relation orders by falls from one event to the next."""
        return -self.same(column, a, b) if a < b else FALSE

    def same(self, column: str, a: int, b: int) -> int:
        """Whether two events both have a value in a column of `EventTable`, and the same one."""
        size, location = self._size, self.location
        i, j, slots = a % size, b % size, (a - size, b - size)
        match column:
            case "skeleton":
                return TRUE
            case "event":
                return TRUE if a == b else FALSE
            case "thread":
                return self._thread.get(slots, FALSE)
            case "step":
                return self._instance.get(slots, FALSE)
            case "location":
                return location[i, j]
            case "offset":
                return self._gates.and_(location[i, i], location[j, j])
        raise UnsupportedError(f"the search cannot take a model that compares {column}")

    def _scoped(self, name: str) -> Iterator[tuple[tuple[int, int], int]]:
        if name in self.vocabulary.scopes:
            level = self.vocabulary.scopes[name]
            same = self.groups[level] if level else dict.fromkeys(self._thread, TRUE)
            is_given = -self.is_left_out(level)
            yield from ((pair, self._gates.and_(x, is_given)) for pair, x in same.items())

    def linked(self, name: str) -> list[tuple[tuple[int, int], int]]:
        """Return a relation's edges between slots, but for those that a form has of itself."""
        return [*self._keyed(name), *self._dependent(name)]

    def _keyed(self, name: str) -> Iterator[tuple[tuple[int, int], int]]:
        """An access's key is a name for its location."""
        keys = (key for part in self.vocabulary.parts for key in part.keys if key[0] == name)
        for key in dict.fromkeys(keys):
            has = self.where(lambda part, key=key: key in part.keys)  # type: ignore[misc]
            for (i, j), same in self.location.items():
                yield (i, j), self._gates.every((has[i], has[j], same))

    def _listed(self, name: str) -> Iterator[tuple[tuple[int, int], int]]:
        for i, here in enumerate(self.parts):
            for part, literal in here.items():
                yield from (((i, i + gap), literal) for kind, gap in part.edges if kind == name)

    def _dependent(self, kind: str) -> Iterator[tuple[tuple[int, int], int]]:
        for (read, user), chosen in self.sources.get(kind, {}).items():
            if chosen == FALSE:
                continue
            if kind == "ctrl":
                targets = {j: self._thread[user, j] for j in self.slots[user + 1 :]}
            else:
                targets = self.in_form(user, lambda part: kind in part.depends)
            sources = self.in_form(read, lambda part: part.feeds)
            for (i, feeds), (j, depends) in product(sources.items(), targets.items()):
                yield (i, j), self._gates.every((chosen, feeds, depends))

    def in_form(self, slot: int, test: Callable[[Part], bool]) -> dict[int, int]:
        """Return, for each slot, whether it has a part of this slot's form that passes a test."""
        found: dict[int, int] = {}
        for part, literal in self.parts[slot].items():
            for other in self.vocabulary.parts_of[part.form]:
                if test(other):
                    at = slot - part.position + other.position
                    found[at] = self._gates.or_(found.get(at, FALSE), literal)
        return found

    def thread_sizes(self, sizes: Sequence[int]) -> list[int]:
        """Return the literals that say that the threads have these numbers of events."""
        firsts = {sum(sizes[:i]) for i in range(len(sizes))}
        return [x if i in firsts else -x for i, x in enumerate(self.starts)]

    def is_left_out(self, level: str | None) -> int:
        """Whether a level is the optional one, and its groups are those of the level within."""
        optional = self.vocabulary.writer.optional_level
        if not optional or optional.name != level:
            return FALSE
        outer, inner = self.groups[optional.name], self.groups[optional.within]
        return self._gates.every(self._gates.or_(-outer[pair], inner[pair]) for pair in outer)
