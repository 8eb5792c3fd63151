"""The values of a skeleton as bits, for where they are too many to have a literal each."""

from __future__ import annotations

from collections.abc import Sequence

from relmodel.engine.spreads import LiteralValuation
from relmodel.events.skeletons import Skeleton, shown_as
from relmodel.program.expressions import Address, Expr, Invalid, Slot, subexpressions, substitute
from relmodel.sat.bits import Blaster, Word, base_of, constant
from relmodel.sat.circuit import FALSE, Circuit, TooLargeError

#: Holds any signed or unsigned value of 64 bits.
_WIDTH = 65


class BitValuation:
    """Slots are renumbered here: events and guards as in the skeleton, then observed values."""

    def __init__(self, skeleton: Skeleton, values: LiteralValuation, circuit: Circuit) -> None:
        self._skeleton, self._values, self._circuit = skeleton, values, circuit
        self._blaster = Blaster(circuit)
        self._bound: set[int] = set()
        #: These tie each read on a cycle to its source.
        self._equations: list[int] = []
        #: Where such a source is undefined, so that what follows from it means nothing.
        self._waived = FALSE
        self._is_usable = True

    def meeting(self, thread: int, constraint: Expr) -> list[int]:
        """Return literals that can all hold unless a constraint is 0; none if that is too hard."""
        if self._is_usable:
            try:
                word = self._word(constraint, thread)
            except TooLargeError:
                self._is_usable = False
            else:
                excuses = [self._blaster.truth(word), word.undefined, self._waived]
                return [*self._equations, self._blaster.some(excuses)]
        return []

    def _word(self, expr: Expr, thread: int) -> Word:
        skeleton, known = self._skeleton, dict[Expr, Expr]()
        for slot in (part for part in subexpressions(expr) if type(part) is Slot):
            if thread < 0:
                number = len(skeleton.events) + slot.number
            elif slot.number < 0:
                number = slot.number - skeleton.guard_starts[thread]
            else:
                number = skeleton.starts[thread] + slot.number
            if number not in self._bound:
                self._bind(number)
            known[slot] = Slot(number)
        return self._blaster.word(substitute(expr, known))

    def _bind(self, number: int) -> None:
        values, events = self._values, len(self._skeleton.events)
        if group := values.cycles.get(number):
            self._bind_cycle(group)
            return
        if number < 0:
            word = Word((values.guards[~number], FALSE))
        elif number < events:
            word = self._picked(values.sources[number])
        else:
            word = self._observed(number - events)
        self._blaster.bind(Slot(number), word)
        self._bound.add(number)

    def _observed(self, index: int) -> Word:
        observed = self._skeleton.test.observed[index]
        if not isinstance(observed.place, Address):
            return self._word(self._skeleton.register(observed), observed.thread or 0)
        stored = Slot(len(self._skeleton.events) + len(self._skeleton.test.observed) + index)
        self._blaster.bind(stored, self._picked(self._values.finals[observed.place]))
        return self._blaster.word(shown_as(observed, stored))

    def _picked(self, sources: Sequence[tuple[int, int]]) -> Word:
        skeleton, word = self._skeleton, constant(0)
        for write, picked in sources:
            if picked != FALSE and (value := skeleton.events[write].value) is not None:
                written = self._word(value, skeleton.thread_of(write))
                word = self._blaster.choose(picked, written, word)
        return word

    def _bind_cycle(self, group: Sequence[int]) -> None:
        blaster = self._blaster
        written = (event.value for event in self._skeleton.events if event.value is not None)
        parts = (x for value in written for x in subexpressions(value) if type(x) is not Invalid)
        bases = list(dict.fromkeys(base_of(x) for x in parts if isinstance(x, Address | str)))
        self._bound.update(group)
        for read, own in [(read, blaster.unknown(Slot(read), _WIDTH, bases)) for read in group]:
            word = self._picked(self._values.sources[read])
            if len(word.bits) > _WIDTH:
                raise TooLargeError
            self._equations.append(blaster.equal(own, word))
            self._waived = self._circuit.or_(self._waived, word.undefined)
        self._equations = [self._circuit.or_(x, self._waived) for x in self._equations]
