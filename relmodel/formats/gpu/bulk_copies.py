"""cp.async.bulk in PTX litmus tests, which is how they reach the async proxy.

A copy's events belong to its instruction, but the names here make them a thread of their own.
"""

from __future__ import annotations

from collections.abc import Mapping

from relmodel.base.errors import InputError
from relmodel.formats.gpu.dartagnan.instructions import Modifiers, location, read, write
from relmodel.formats.litmus.operands import exactly, number
from relmodel.program.architecture import COMMON_NAMES, Predefined, event_set, relation
from relmodel.program.expressions import Reg, op
from relmodel.program.instructions import Assign, Emit, Operation, event, fence
from relmodel.program.litmus import Test

#: Only a test with a copy has this variant, so that no other pays for the definitions.
_VARIANT = "bulk copies"
_GROUPS, _COPIED = Reg("committed groups"), Reg("%copied")


def _if_copying(name: Predefined, definition: str, otherwise: str) -> Predefined:
    return name._replace(definition=f'if "{_VARIANT}" then ({definition}) else ({otherwise})')


def with_copies(names: Mapping[str, Predefined]) -> dict[str, Predefined]:
    """Return PTX's names, with those that copies add or change."""
    own, inside = r"(_ \ COPY) * (_ \ COPY)", "same-instance & COPY * COPY"
    po, threads = names["po"].definition, r"(_ \ IW) * (_ \ IW)"
    steps = f"{inside} & (R * W | M * F)"
    waits = "[ISSUE] ; po ; [COMMIT] ; po & same-group ; [WAIT_GROUP]"
    return {
        "COPY": event_set("the read, the write and the closing proxy fence of a cp.async.bulk"),
        "ISSUE": event_set("where a cp.async.bulk stands in its thread"),
        "COMMIT": event_set("cp.async.bulk.commit_group"),
        "WAIT_GROUP": event_set("cp.async.bulk.wait_group"),
        "same-group": relation("a COMMIT, and a WAIT_GROUP whose newest complete group it closes"),
        "int": _if_copying(COMMON_NAMES["int"], f"int & {own} | {inside}", "int"),
        "ext": _if_copying(COMMON_NAMES["ext"], rf"ext | ({threads}) \ int", "ext"),
        **names,
        "po": _if_copying(names["po"], f"({po}) & {own} | {steps}", po),
        "issues": _if_copying(names["issues"], "[ISSUE] ; same-instance ; [COPY & M]", "0"),
        "completes": _if_copying(names["completes"], f"[COPY & F] ; same-instance ; {waits}", "0"),
    }


def lower(modifiers: Modifiers, operands: list[str]) -> list[Operation]:
    modifiers.need("async")
    modifiers.need("bulk")
    match modifiers.take("commit_group", "wait_group"):
        case "commit_group":
            exactly(0, operands)
            commit = Emit(frozenset({"COMMIT"}), keys=(("same-group", _GROUPS),))
            return [Assign(_GROUPS.name, op("+", _GROUPS, 1)), commit]
        case "wait_group":
            if (pending := number(exactly(1, operands)[0])) < 0:
                raise InputError("expected the number of groups that may stay pending")
            newest = op("-", _GROUPS, pending)
            return [Emit(frozenset({"WAIT_GROUP"}), keys=(("same-group", newest),))]
    target, source = map(location, exactly(2, operands))
    tags = ("COPY", "ASYNC", "WEAK")
    return [
        event(["ISSUE"]),
        read(_COPIED.name, source, tags),
        write(target, _COPIED, tags),
        fence("COPY", "ASYNC"),
    ]


def note_copies(test: Test) -> Test:
    operations = (x for thread in test.threads for y in thread.code for x in y.operations[:1])
    if any(type(x) is Emit and "ISSUE" in x.tags for x in operations):
        test.variants |= {_VARIANT}
    return test
