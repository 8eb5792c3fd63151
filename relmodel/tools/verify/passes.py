"""Translating a C program again and again, until a pass finds nothing that it was not told."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from relmodel.base.errors import UnsupportedError
from relmodel.events.executor import Unrolling
from relmodel.events.exploration import flowcharts, requests
from relmodel.events.flowchart import Flowchart
from relmodel.formats.ssa.operands import UNSET
from relmodel.formats.ssa.programs.context import Program
from relmodel.formats.ssa.programs.footprint import Footprint, Topic, Use
from relmodel.formats.ssa.programs.machine import EndlessError
from relmodel.formats.ssa.programs.translation import Translation, translate
from relmodel.program.expressions import Address, Value
from relmodel.program.stops import Unrolled


def unrolled_program(program: Program) -> tuple[Unrolled, Sequence[Flowchart]]:
    facts = program.footprint
    while True:
        facts.has_grown, escaping = not facts.is_known, len(facts.noted(Topic.ESCAPING))
        try:
            translation = translate(program)
        except EndlessError:
            continue
        # A local variable that turns out to be shared has made this pass meaningless.
        if len(facts.noted(Topic.ESCAPING)) > escaping:
            continue
        is_indirect = any(line.site is not None for own in translation.lines for line in own)
        # In the first pass no read has a known value, so its addresses would be far too many.
        is_needed = facts.is_known and (is_indirect or not facts.has_grown)
        charts = _charts(translation, facts) if is_needed else []
        for thread, chart in enumerate(charts):
            _learn(facts, translation, thread, chart)
        facts.is_known = True
        if not facts.has_grown:
            _keep_accessed(translation, charts, facts)
            return translation.unrolled, charts


def _charts(translation: Translation, facts: Footprint) -> list[Flowchart]:
    test, objects = translation.unrolled.test, translation.objects
    memory: dict[Address, Value] = {}
    for name, own in objects.items():
        memory |= {Address(name, x): y for (x, _), y in own.initial.items() if y != UNSET}  # type: ignore[misc]
        for address, size in facts.cells(name):
            memory[address] = objects.first_written(address, size, facts)  # type: ignore[assignment]
    test.memory = memory
    return flowcharts(test, requests(test, [Unrolling(0)] * len(test.threads), detailed=False))


def _learn(facts: Footprint, translation: Translation, thread: int, chart: Flowchart) -> None:
    """Note where the accesses through computed addresses go."""
    for event in chart.events:
        if (site := translation.lines[thread][event.instruction].site) is None:
            continue
        if isinstance(event.location, Address):
            use = Use.of(thread, event.value is not None, event.tags, True, event.size)
            facts.touch(event.location, event.size, use, "COPY" not in event.tags)
        target = dict(event.keys).get("asked", event.location)
        facts.note((Topic.TARGETS, thread, site), target)


def _keep_accessed(translation: Translation, charts: Sequence[Flowchart], facts: Footprint) -> None:
    """Give the test the locations that it accesses, and refuse those that overlap."""
    unrolled, objects = translation.unrolled, translation.objects
    cells: dict[tuple[str, int], tuple[Address, int]] = {}
    for chart, spans in zip(charts, unrolled.spans, strict=True):
        for (address, size), instruction in chart.accesses.items():
            for byte in range(address.offset, address.offset + size):
                if cells.setdefault((address.name, byte), (address, size)) != (address, size):
                    name = objects.name(address, size)
                    message = f"an atomic access to {name} overlaps one of another size"
                    raise UnsupportedError(message, spans[instruction])
    places = dict.fromkeys(cells.values())
    unrolled.test = replace(
        unrolled.test,
        memory={x: objects.first_written(x, size, facts) for x, size in places},  # type: ignore[misc]
        unset=frozenset(x for x, size in places if objects.first_value(x, size) == UNSET),
    )
