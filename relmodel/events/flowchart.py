"""All the ways through one thread as a graph of blocks, and the merged paths that it gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import xor
from typing import NamedTuple

from relmodel.events.paths import Cut, Fault, Path, Split, guard_slot
from relmodel.program.expressions import Expr, fold


class Ending(NamedTuple):
    block: int
    #: The observed registers.
    registers: Mapping[str, Expr]
    cut: Cut | None
    fault: Fault | None


@dataclass(eq=False, repr=False)
class Flowchart(Path):
    """Its guards are blocks: stretches without a fork or a join. Block 0 is the first."""

    #: For each block, those that lead to it: one that forks, or several that join.
    parents: list[tuple[int, ...]] = field(default_factory=lambda: [()])
    endings: list[Ending] = field(default_factory=list)

    def block(self, *parents: int) -> int:
        self.parents.append(parents)
        return len(self.parents) - 1

    def path(self, endings: Sequence[Ending], through: Sequence[int] = (0,)) -> Path:
        """Merge the ways that pass through one of some blocks, and come to some endings."""
        registers = {
            name: chosen([(ending.block, ending.registers[name]) for ending in endings])
            for name in endings[0].registers
        }
        faults = {ending.fault for ending in endings}
        fault = faults.pop() if len(faults) == 1 else None
        stop = next(filter(None, (ending.cut or ending.fault for ending in endings)), None)
        cut = Cut("", stop.instruction) if stop and not fault else None
        constraints = [*self.constraints, fold("or", *map(guard_slot, through))]
        whole = replace(self, constraints=constraints, registers=registers, cut=cut, fault=fault)
        whole.most_computed = max(self._most_computed[ending.block] for ending in endings)
        return whole.restricted(*self._guards([ending.block for ending in endings]))

    @cached_property
    def _most_computed(self) -> list[int]:
        """For each block, the most writes of computed values on a way to its end."""
        own, most = Counter(self.guards[write] for write in self.computed_writes), list[int]()
        for block, parents in enumerate(self.parents):
            most.append(own[block] + max((most[parent] for parent in parents), default=0))
        return most

    def _guards(self, ends: Sequence[int]) -> tuple[dict[int, int], list[Split]]:
        """Give the blocks on the way to `ends` guards: the same one, if always reached together.

        Ways exclude each other, so a block is reached just if an odd number of certain ways are
        taken. With a bit for each of those, equal masks mean equal guards.
        """
        children: dict[int, list[int]] = {end: [] for end in ends}
        for block in reversed(range(len(self.parents))):
            for parent in self.parents[block] if block in children else ():
                children.setdefault(parent, []).insert(0, block)
        masks, groups = {0: 1}, []
        for block in sorted(children):
            parents, ways = self.parents[block], children[block]
            if len(parents) > 1:
                masks[block] = reduce(xor, (masks[parent] for parent in parents))
                groups.append((block, parents))
            if len(ways) > 1:
                groups.append((block, tuple(ways)))
            if ways:
                masks |= {way: 1 << way for way in ways[1:]}
                masks[ways[0]] = reduce(xor, (masks[way] for way in ways[1:]), masks[block])
        numbers: dict[int, int] = {}
        guards = {x: numbers.setdefault(masks[x], len(numbers)) for x in sorted(children)}
        splits = (Split(guards[x], tuple(sorted(guards[y] for y in ways))) for x, ways in groups)
        return guards, list(dict.fromkeys(splits))


def chosen(cases: Sequence[tuple[int, Expr]]) -> Expr:
    """Return the value of whichever of some blocks is reached."""
    value = usual = cases[-1][1]
    for block, other in reversed(cases[:-1]):
        if other != usual:
            value = fold("if", guard_slot(block), other, value)
    return value
