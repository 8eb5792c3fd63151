"""Vulkan, in Dartagnan's .litmus files."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.gpu.dartagnan import Level, aliases, common_names, scope_names
from relmodel.formats.gpu.dartagnan.barriers import barrier, barrier_names
from relmodel.formats.gpu.dartagnan.instructions import (
    ARITHMETIC,
    Modifiers,
    atomic_update,
    local_instruction,
    location,
    read,
    register,
    value,
    write,
)
from relmodel.formats.gpu.dartagnan.reader import Dialect, read_test
from relmodel.formats.litmus.frame import Frame, read_frame
from relmodel.formats.litmus.operands import exactly, split_instruction
from relmodel.program.architecture import Architecture, event_set, relation
from relmodel.program.expressions import op
from relmodel.program.instructions import Operation, event, fence
from relmodel.program.litmus import Test

LEVELS = (
    Level("DV", "sdv", "device"),
    Level("QF", "sqf", "queue family"),
    Level("WG", "swg", "workgroup"),
    Level("SG", "ssg", "subgroup"),
)
_CLASSES = range(4)

ARCHITECTURE = Architecture(
    name="Vulkan",
    default_model="vulkan",
    dartagnan=True,
    unroll=1,
    free_values_match=True,
    race_flags=frozenset({"data-race", "racy"}),
    own_names={
        **common_names(),
        **scope_names(LEVELS),
        **aliases.NAMES,
        **barrier_names("swg"),
        "syncbar-in-scope": relation(
            "syncbar for barriers that meet at their own scope, unless -variant dartagnan",
            r"""
            if "dartagnan" then syncbar
            else [CBAR \ LATE] ; same-barrier & same-meeting & sr ; [CBAR]
            """,
        ),
        "numbered-before": relation("a fixed total order of the events"),
        "ATOM": event_set("atomic accesses"),
        "ACQ": event_set("reads and barriers with acquire semantics"),
        "REL": event_set("writes and barriers with release semantics"),
        "NONPRIV": event_set("non-private accesses, which include those in ATOM, AV and VIS"),
        "AV": event_set("writes that make themselves available, atomic ones included"),
        "VIS": event_set("reads that make their location visible, atomic ones included"),
        "SEMAV": event_set("releases that make earlier writes available"),
        "SEMVIS": event_set("acquires that make writes visible to later reads"),
        **{f"SC{i}": event_set(f"accesses to storage class {i}") for i in _CLASSES},
        **{f"SEMSC{i}": event_set(f"operations that order storage class {i}") for i in _CLASSES},
        "AVDEVICE": event_set("availability operations to the device domain"),
        "VISDEVICE": event_set("visibility operations from the device domain"),
        "ssw": relation("system-synchronizes-with, between whole threads as the test declares"),
    },
)

_SCOPES = [level.tag.lower() for level in reversed(LEVELS)]
_STORAGE = [f"sc{i}" for i in _CLASSES]
_SEMANTICS = [f"semsc{i}" for i in _CLASSES]
_DEVICE_OPERATIONS = ("avdevice", "visdevice")
_SECOND_BLOCK = re.compile(r"[\s;]*\{([^}]*)\}")
_SSW = re.compile(r"ssw\s+P?([0-9]{1,6})\s+P?([0-9]{1,6})\s*", re.IGNORECASE)
_ENTRY = re.compile(r"[^;\s][^;]*")


def lower(text: str) -> list[Operation]:
    """Return the operations of one instruction, such as `st.atom.rel.wg.sc0.semsc0 x, 1`."""
    mnemonic, operands = split_instruction(text)
    modifiers = Modifiers(mnemonic)
    operations: list[Operation]
    match modifiers.name:
        case "ld":
            result, source = exactly(2, operands)
            operations = [
                read(register(result), location(source), _access(modifiers, "vis", "acq"))
            ]
        case "st":
            target, written = exactly(2, operands)
            operations = [write(location(target), value(written), _access(modifiers, "av", "rel"))]
        case "rmw":
            operations = _update(modifiers, operands)
        case "membar":
            exactly(0, operands)
            acquire, release = _semantics(modifiers, modifiers.need("acq", "rel", "acq_rel"))
            operations = [fence(_scope(modifiers), *acquire, *release)]
        case "cbar":
            acquire, release = _semantics(modifiers, modifiers.take("acq", "rel", "acq_rel"))
            ordering = ["F", *acquire, *release] if acquire or release else []
            operations = barrier(operands, [_scope(modifiers), *ordering])
        case name if name in _DEVICE_OPERATIONS:
            exactly(0, operands)
            operations = [event([name.upper()])]
        case _:
            own = ("ld", "st", "rmw", "membar", "cbar", *_DEVICE_OPERATIONS)
            return [local_instruction(mnemonic, operands, own)]
    modifiers.done()
    return operations


def _scope(modifiers: Modifiers) -> str:
    return modifiers.need(*_SCOPES).upper()


def _semantics(modifiers: Modifiers, ordering: str | None) -> tuple[list[str], list[str]]:
    """Return the tags of an operation's acquire side, and those of its release side."""
    if not ordering:
        return [], []
    if not (classes := modifiers.take_all(_SEMANTICS)):
        raise modifiers.missing(_SEMANTICS)

    def side(name: str, flag: str) -> list[str]:
        words = [name, *classes, *modifiers.take_all([flag])] if name in ordering else []
        return [word.upper() for word in words]

    return side("acq", "semvis"), side("rel", "semav")


def _access(modifiers: Modifiers, flag: str, ordering: str) -> list[str]:
    """Return the tags of a load (with vis and acq) or a store (with av and rel)."""
    tags = [modifiers.need(*_STORAGE).upper()]
    kind = modifiers.take("nonpriv", flag, "atom")
    if kind:
        tags.append("NONPRIV")
    if kind in (flag, "atom"):
        tags += (flag.upper(), _scope(modifiers))
    if kind == "atom":
        acquire, release = _semantics(modifiers, modifiers.take(ordering))
        tags += ("ATOM", *acquire, *release)
    return tags


def _update(modifiers: Modifiers, operands: list[str]) -> list[Operation]:
    modifiers.take("atom")
    tags = ["ATOM", "NONPRIV", _scope(modifiers), modifiers.need(*_STORAGE).upper()]
    acquire, release = _semantics(modifiers, modifiers.take("acq", "rel", "acq_rel"))
    operation = modifiers.take(*ARITHMETIC)
    result, target, word = exactly(3, operands)
    return atomic_update(
        register(result),
        location(target),
        lambda old: op(ARITHMETIC[operation], old, value(word)) if operation else value(word),
        [*tags, "VIS", *acquire],
        [*tags, "AV", *release],
    )


_DIALECT = Dialect(ARCHITECTURE, LEVELS, {x.tag: x.relation for x in LEVELS}, lower)
_BY_WORKGROUP = _DIALECT._replace(barrier_groups={"CBAR": "swg"})


def parse(source: Source, options: Options) -> list[Test]:
    frame = read_frame(source)
    block = _SECOND_BLOCK.match(frame.text, frame.code.start, frame.code.stop)
    if block:
        frame = frame._replace(code=slice(block.end(), frame.code.stop))
    variants = {*options.variants, *map(str.lower, frame.variants)}
    test = read_test(frame, _BY_WORKGROUP if "dartagnan" in variants else _DIALECT)
    if block:
        entries = _ENTRY.finditer(frame.text, *block.span(1))
        test.thread_relations = {"ssw": [_ssw(frame, x, len(test.threads)) for x in entries]}
    return [test]


def _ssw(frame: Frame, entry: re.Match[str], threads: int) -> tuple[int, int]:
    match, span = _SSW.fullmatch(entry[0]), frame.source.at(entry.start())
    if not match:
        raise InputError("expected an entry such as 'ssw 0 1', and then ';'", span)
    first, second = int(match[1]), int(match[2])
    if first == second or max(first, second) >= threads:
        raise InputError(f"ssw takes two different threads, numbered below {threads}", span)
    return first, second
