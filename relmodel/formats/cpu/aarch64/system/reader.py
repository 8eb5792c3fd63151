"""Reading a test whose instructions may fault, or use vectors or the addresses of code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.memos import memo
from relmodel.formats import Options
from relmodel.formats.cpu.aarch64 import neon
from relmodel.formats.cpu.aarch64.names import ARCHITECTURE, CACHE_OPERATIONS, SYSTEM
from relmodel.formats.cpu.aarch64.system import faults, states, translation
from relmodel.formats.cpu.aarch64.system.code_values import QUOTED_LABEL, label_address, text_of
from relmodel.formats.cpu.aarch64.system.linking import Linker
from relmodel.formats.cpu.aarch64.system.listing import Listing
from relmodel.formats.cpu.aarch64.system.modes import Mode, model_variants, modes_of
from relmodel.formats.litmus.columns import Column, assemble, read_columns
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.initial import Initial
from relmodel.formats.litmus.operands import split_instruction
from relmodel.formats.litmus.variants import FEATURES
from relmodel.program.expressions import Address
from relmodel.program.instructions import Emit, Instruction, Operation, flattened
from relmodel.program.litmus import FAULT, Test, Thread

#: As in herd7, translated accesses are not cut into pieces.
_WITH_PAGES = replace(ARCHITECTURE, mixed_sizes=False)
_SYSTEM_TAGS = frozenset({"FAULT", "EXC-RET", "TLBI", *CACHE_OPERATIONS})


def _left_for_later(_text: str) -> Sequence[Operation]:
    return ()


def _listings(frame: Frame) -> list[Listing]:
    columns = read_columns(frame, _left_for_later)
    main = [column for column in columns if not column.heading]
    handlers: dict[int, Column] = {}
    for column in filter(lambda x: x.heading, columns):
        span = frame.source.at(column.offset)
        if column.heading != ".F":
            raise UnsupportedError(f"'{column.heading[:40]}' in a thread's heading", span)
        if column.thread >= len(main):
            raise InputError(f"there is no thread {column.thread}", span)
        if handlers.setdefault(column.thread, column) is not column:
            raise InputError(f"P{column.thread} has two handlers", span)
    return [Listing(frame.source, column, handlers.get(column.thread)) for column in main]


def _label_values(frame: Frame, initial: Initial) -> Iterator[tuple[int, str, int]]:
    """Yield the labels that the initial and final states use, each with its thread and offset."""
    for value in initial.values():
        if isinstance(value, Address) and (match := QUOTED_LABEL.fullmatch(value.name)):
            offset = max(frame.text.find(match[2], frame.init.start), frame.init.start)
            yield int(match[1]), match[2], offset
    for match in QUOTED_LABEL.finditer(frame.text, frame.final.start):
        yield int(match[1]), match[2], match.start()


def _expose_labels(frame: Frame, initial: Initial, listings: Sequence[Listing]) -> None:
    """Put into memory the instructions whose addresses the initial state or an ADR gives."""
    offset = 0
    try:
        for thread, label, offset in _label_values(frame, initial):
            if thread >= len(listings):
                raise InputError(f"there is no thread {thread}")
            listing = listings[thread]
            (listing.expose if offset < frame.final.start else listing.label)(label)
        for listing in listings:
            for place, (text, offset) in enumerate(listing.lines):  # noqa: B007  (for the error)
                if text[:4].lower() == "adr ":
                    listing.expose(split_instruction(text)[1][-1], place)
            for place, label in listing.exposed.items():
                offset = listing.lines[place].offset
                initial.memory[label_address(listing.thread, label)] = listing.contents(place)
    except RelmodelError as error:
        raise error.at(frame.source.at(offset)) from None


def _atoms(frame: Frame, test: Test, listings: Sequence[Listing]) -> list[faults.Atom]:
    """A misspelt label or variable would make a fault seem never to happen."""
    labels = (x.label for x in test.observed if x.label.startswith(FAULT))
    atoms = sorted(faults.read_atom(label[len(FAULT) : -1]) for label in labels)
    places = {x for listing in listings for x in listing.places}
    variables = {x.name for x in test.memory}
    for _, label, variable, _ in atoms:
        for kind, name, known in (("label", label, places), ("location", variable, variables)):
            if name and name not in known:
                span = frame.source.at(max(frame.text.find(name, frame.final.start), 0))
                raise InputError(f"the test has no {kind} '{name}'{suggestion(name, known)}", span)
    return atoms


def _spurious_updates(test: Test, mode: Mode) -> list[Instruction]:
    """Return the updates of the initial descriptors. They are in no thread, whichever runs them."""
    unset = [x for x in test.memory.items() if "PTEAF0" in test.location_tags[x[0].name]]
    updates = (translation.initial_update(mode, *entry) for entry in unset)
    return [x for x in updates if x.operations]


@memo(8192)
def _has_system_events(instruction: Instruction) -> bool:
    events = (x for x in flattened(instruction.operations) if type(x) is Emit)
    return any(x.tags & _SYSTEM_TAGS for x in events)


def _variants(frame: Frame, options: Options, threads: Sequence[Thread]) -> frozenset[str]:
    """A test that only calls functions or reads its code needs no more of a model than any."""
    variants = model_variants(frame, options.variants)
    code = (instruction for thread in threads for instruction in thread.code)
    if FEATURES.keys().isdisjoint(variants) and not any(map(_has_system_events, code)):
        return variants
    return variants | {SYSTEM}


def read(frame: Frame, options: Options) -> Test:
    initial, listings = Initial(frame, states.SYNTAX), _listings(frame)
    modes = modes_of(frame, options.variants, len(listings))
    _expose_labels(frame, initial, listings)
    try:
        states.complete_memory(initial, modes[0], frame.text[frame.code])
    except RelmodelError as error:
        raise error.at(frame.source.at(frame.init.start)) from None
    # The code comes later, as it has to know which faults the condition asks about.
    threads = [Thread((), (), x) for x in initial.thread_registers(len(listings))]
    architecture = _WITH_PAGES if modes[0].translates else ARCHITECTURE
    test = assemble(frame, architecture, states.SYNTAX, initial, threads)
    marks = {x.name: states.initial_marks(x, value, modes[0]) for x, value in test.memory.items()}
    test.location_tags = {name: tags for name, (tags, _) in marks.items()}
    test.location_keys = {name: keys for name, (_, keys) in marks.items() if keys}
    atoms, extents = _atoms(frame, test, listings), states.extents(initial)
    storable = list(dict.fromkeys(filter(text_of, initial.values())))
    reaches_code = any(listing.exposed for listing in listings)
    for i, (listing, mode) in enumerate(zip(listings, modes, strict=True)):
        own = tuple(atom for atom in atoms if atom.thread == i)
        linker = Linker(frame.source, listings, listing, mode, own, storable, extents, reaches_code)
        code, offsets = linker.link()
        first = [] if i else _spurious_updates(test, mode)
        offsets[:0] = [frame.init.start] * len(first)
        threads[i] = Thread((*first, *code), offsets, threads[i].registers)
    test.threads, test.variants = threads, _variants(frame, options, threads)
    return neon.with_lanes(test)
