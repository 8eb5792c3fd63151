"""A kernel's loops, and the operations and registers that matter.

Libraries wrap a wait in counters, clocks and sleeps. Without those, it is a plain spin.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from relmodel.base.masks import members
from relmodel.formats.ssa.launches.accesses import Load, Update
from relmodel.formats.ssa.launches.code import Compute, Fail, Jump, Operation


class Flow:
    def __init__(self, code: Sequence[Operation], prunes: bool = True) -> None:
        """Without `prunes`, all arithmetic is kept, and no register counts as live."""
        self.code = list(code)
        self._order, heads = self._finishing_order()
        self._ranks = {place: rank for rank, place in enumerate(self._order)}
        written = list(dict.fromkeys(y for x in code for y in x.results)) if prunes else []
        #: Where each register is in a mask. Constants have no place there.
        self._bits = {register: i for i, register in enumerate(written)}
        droppable = (Compute, Jump) if prunes else Jump
        self._needed = [not isinstance(x, droppable) for x in code]
        #: For each place, the next one at which something matters.
        self._landing = list(range(len(code) + 1))
        self._live = [0] * (len(code) + 1)
        has_changed = True
        while has_changed:
            revised = [self._revise(place, place in heads) for place in self._order]
            # Without a loop, each place is revised after all that it depends on.
            has_changed = bool(heads) and any(revised)
        self._drop_repeated_polls(heads)
        for place in self._order:
            self.code[place] = self._final(place)
        #: Where to go on after each operation.
        self.after = self._landing[1:]
        #: The first operation of each loop, with the registers that matter there.
        self.heads = {head: [written[i] for i in members(self._live[head])] for head in heads}

    def is_live(self, place: int, register: int) -> bool:
        return bool(self._live[place] & self._mask([register]))

    def landing(self, place: int) -> int:
        """Return where a thread that comes to a place goes on."""
        return self._landing[place]

    def is_in_loop(self, start: int, head: int) -> bool:
        """Whether a thread can come round to a loop's head without leaving the loop."""
        ranks, pending, seen = self._ranks, [start], {start}
        # What is inside a loop comes before its head in the finishing order.
        while pending and head not in seen:
            if ranks.get(place := pending.pop(), len(ranks)) < ranks[head]:
                pending += set(self._successors(place)) - seen
                seen.update(pending)
        return head in seen

    def bypass(self, start: int) -> tuple[int, list[int]] | None:
        """If both ways of a jump only compute, return where they meet and what they may write."""
        ranks = self._ranks
        frontier, written = {start}, list[int]()
        while len(frontier) > 1 or start in frontier:
            place = max(frontier, key=lambda x: ranks.get(x, -1))
            if place not in ranks or not isinstance(self.code[place], Compute | Jump):
                return None
            following = {self._landing[x] for x in self._successors(place)}
            if any(ranks.get(x, -1) >= ranks[place] for x in following):
                return None
            written += self.code[place].results
            frontier = frontier - {place} | following
        return frontier.pop(), written

    def _mask(self, registers: Iterable[int]) -> int:
        mask = 0
        for register in registers:
            if register in self._bits:
                mask |= 1 << self._bits[register]
        return mask

    def _successors(self, place: int) -> list[int]:
        operation = self.code[place]
        if isinstance(operation, Jump):
            return [operation.target, place + 1] if operation.operands else [operation.target]
        return [] if isinstance(operation, Fail) else [place + 1]

    def _finishing_order(self) -> tuple[list[int], set[int]]:
        """Return the places, each after those that it leads to, apart from the heads of loops."""
        order, heads = list[int](), set[int]()
        seen, path = {0, len(self.code)}, dict.fromkeys([0] if self.code else [])
        while path:
            successors = self._successors(next(reversed(path)))
            heads.update(x for x in successors if x in path)
            if fresh := [x for x in successors if x not in seen]:
                seen.add(fresh[0])
                path[fresh[0]] = None
            else:
                order.append(path.popitem()[0])
        return order, heads

    def _revise(self, place: int, is_head: bool) -> bool:
        """Work out again whether an operation matters, and return whether anything changed."""
        operation, successors = self.code[place], self._successors(place)
        landings, live = {self._landing[x] for x in successors}, 0
        for successor in successors:
            live |= self._live[successor]
        results = self._mask(operation.results)
        needed = self._needed[place] or len(landings) > 1 or bool(results & live)
        if needed:
            live = live & ~results | self._mask(operation.operands)
        revised = needed, live, place if needed or is_head else landings.pop()
        before = self._needed[place], self._live[place], self._landing[place]
        self._needed[place], self._live[place], self._landing[place] = revised
        return revised != before

    def _poll(self, place: int) -> tuple[object, int] | None:
        """If a load, a test of it and a jump start here, return what they do and what follows."""
        if place == len(self.code) or not isinstance(load := self.code[place], Load):
            return None
        places = [self._landing[place + 1]]
        while len(places) < 3 and places[-1] < len(self.code):
            places.append(self._landing[places[-1] + 1])
        match [self.code[x] for x in places[:-1]]:
            case [Compute(results=[truth]) as test, Jump() as jump] if [*jump.operands] == [truth]:
                target, following = self._landing[jump.target], places[-1]
            case _:
                return None
        if self._mask([*load.results, truth]) & (self._live[target] | self._live[following]):
            return None
        # Copies differ in the registers that they load, so those go by their element's number.
        elements = {register: f"element {i}" for i, register in enumerate(load.results)}
        operands = [elements.get(x, x) for x in test.operands]
        access = load.operands, load.space, load.offset, load.size, len(load.results), load.tags
        return (access, test.function, operands, jump.when, target), following

    def _drop_repeated_polls(self, heads: set[int]) -> None:
        """Of the equal polls of an unrolled spin, keep the last. Each would need its own run."""
        kept: dict[int, int] = {}
        for place in self._order:
            if place not in heads and (first := self._poll(place)):
                second = self._poll(following := first[1])
                if second and first[0] == second[0]:
                    kept[place] = kept.get(following, following)
        self._landing = [kept.get(x, x) for x in self._landing]

    def _final(self, place: int) -> Operation:
        """Return the operation that is run. An update whose result is used does not commute."""
        operation = self.code[place]
        if not self._needed[place]:
            return Jump(operation.site, (), (), self._landing[self._successors(place)[0]])
        if isinstance(operation, Jump):
            return replace(operation, target=self._landing[operation.target])
        if isinstance(operation, Update) and self.is_live(place + 1, operation.results[0]):
            return replace(operation, how=operation.how._replace(commutes=None))
        return operation
