"""The unknown programs as a catdep model sees them, with an event for each use of a register.

Each slot has room for every register event of every form. Those exist that belong to the form
which starts there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product

from relmodel.algebra import terms
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op, Term
from relmodel.query.base import BASE_RELATIONS
from relmodel.sat.circuit import FALSE, TRUE
from relmodel.tools.synthesis.formula import Gates
from relmodel.tools.synthesis.probing import BASE, RESULT, SHARED, Layout, Register
from relmodel.tools.synthesis.programs import Pairs, Programs, decided

#: Relations between the events of one form, beside those that it lists.
_EARLIER, _LATER, _TOGETHER = "an earlier step", "a later step", "the same step"


class Registers:
    def __init__(self, programs: Programs, gates: Gates) -> None:
        self._programs, self._gates, self._size = programs, gates, len(programs.slots)
        places = product(programs.slots, programs.vocabulary.registers)
        #: For each register event, its slot and what it is.
        self._places = dict(enumerate(places, len(programs.events)))
        self._numbers = {place: event for event, place in self._places.items()}
        self.exists = [*programs.exists, *[FALSE] * len(self._places)]
        self._inside: dict[str, Pairs] = defaultdict(dict)
        for slot, layout in product(programs.slots, programs.vocabulary.layouts):
            self._place(layout, slot)
        self._universe = programs.set_of(self.exists)
        self._base = cache(self._base_term)

    def _place(self, layout: Layout, slot: int) -> None:
        if (chosen := self._starts(layout, slot)) == FALSE:
            return
        events = [
            self._numbers[slot, x] if isinstance(x, Register) else self._size + slot + x
            for x in layout.events
        ]
        for event in events:
            if event in self._places:
                self.exists[event] = self._gates.or_(self.exists[event], chosen)
        edges = [(name, a, b) for name, pairs in layout.edges.items() for a, b in pairs]
        for (a, first), (b, second) in product(enumerate(layout.steps), repeat=2):
            order = _EARLIER if first < second else _LATER
            edges.append((_TOGETHER if first == second else order, a, b))
        for name, a, b in edges:
            pair = events[a], events[b]
            self._inside[name][pair] = self._gates.or_(self._inside[name].get(pair, FALSE), chosen)

    def _starts(self, layout: Layout, slot: int) -> int:
        """Whether the form starts at a slot, with just the layout's kinds of dependency."""
        programs, gates = self._programs, self._gates
        conditions = [programs.parts[slot].get(programs.vocabulary.parts_of[layout.form][0], FALSE)]
        for kind in programs.vocabulary.writer.dependencies(layout.form):
            depends = gates.some(programs.sources[kind][read, slot] for read in range(slot))
            conditions.append(depends if kind in layout.kinds else -depends)
        return gates.every(conditions)

    def meaning(self, term: Term) -> Term | None:
        """Return what stands here for a leaf of a model's terms."""
        if term.op is Op.BASE:
            return self._base(term)
        if term.op is Op.UNIVERSE:
            events = self._universe
            return events if term.kind is Kind.SET else terms.product(events, events)
        return self._programs.meaning(term)

    def _base_term(self, term: Term) -> Term:
        programs, name = self._programs, term.data
        leaf = programs.symbols.leaf
        if term.kind is Kind.SET:
            tagged = (event for event, (_, x) in self._places.items() if name in x.tags)
            own = leaf(Kind.SET, {(event, event): self.exists[event] for event in tagged})
            return simplify(terms.union(programs.base(term), own))
        if base := BASE_RELATIONS.get(name):
            return leaf(Kind.RELATION, decided(base, self, self._gates))
        inside = self._inside[name] | (dict(self._read_results()) if name == "rf-reg" else {})
        between = programs.between_slots(*programs.linked(name))
        return simplify(terms.union(leaf(Kind.RELATION, inside), between))

    def _read_results(self) -> Iterator[tuple[tuple[int, int], int]]:
        """Yield the edges from a form's last write of its result to another form's reads of it."""
        writes = [x for x, (_, r) in self._places.items() if r.name == RESULT and "Wreg" in r.tags]
        reads = [x for x, (_, r) in self._places.items() if r.name in self._programs.sources]
        for write in writes:
            later = (self._inside[_EARLIER].get((write, other), FALSE) for other in writes)
            is_last = self._gates.and_(self.exists[write], -self._gates.some(later))
            for read in reads:
                same = self._same_register(write, read)
                yield (write, read), self._gates.every((same, is_last, self.exists[read]))

    def _slot_event(self, event: int) -> int:
        return self._size + self._places[event][0] if event in self._places else event

    def same(self, column: str, a: int, b: int) -> int:
        """Whether two events both have a value in a column of `EventTable`, and the same one."""
        if a not in self._places and b not in self._places:
            return self._programs.same(column, a, b)
        match column:
            case "event":
                return TRUE if a == b else FALSE
            case "step":
                return self._inside[_TOGETHER].get((a, b), FALSE)
            case "location" if a in self._places and b in self._places:
                return self._same_register(a, b)
            case "location" | "offset":
                return FALSE
        return self._programs.same(column, self._slot_event(a), self._slot_event(b))

    def rises(self, column: str, a: int, b: int) -> int:
        if column == "event":
            return TRUE if a < b else FALSE
        if a not in self._places and b not in self._places:
            return self._programs.rises(column, a, b)
        if self._slot_event(a) < self._slot_event(b):
            # Then a comes first, unless the two are of one form.
            return -self._gates.some(
                self._inside[x].get((a, b), FALSE) for x in (_LATER, _TOGETHER)
            )
        return self._inside[_EARLIER].get((a, b), FALSE)

    def _same_register(self, a: int, b: int) -> int:
        (i, first), (j, second) = self._places[a], self._places[b]
        gates, same, slots = self._gates, self._programs.same, (self._size + i, self._size + j)
        if first.name == second.name == BASE:
            return gates.and_(same("thread", *slots), same("location", *slots))
        if first.name == second.name and first.name.startswith(SHARED):
            return same("thread", *slots)
        if first.name == second.name and i == j:
            return TRUE
        ours, theirs = self._results(i, first), self._results(j, second)
        return gates.some(gates.and_(x, theirs.get(read, FALSE)) for read, x in ours.items())

    def _results(self, slot: int, register: Register) -> dict[int, int]:
        """Return, for each slot, whether the register has the value that is read there."""
        if register.name == RESULT:
            return self._programs.in_form(slot, lambda part: part.reads)
        sources = self._programs.sources.get(register.name, {})
        return {read: sources[read, slot] for read in range(slot)} if sources else {}
