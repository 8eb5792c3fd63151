"""One instruction of a Khronos test, such as `st.atom.rel.scopewg.sc0.semsc0 x = 1`.

What spirv.als has no execution for is an error here, as it would meet any NOSOLUTION.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from relmodel.base.errors import InputError, suggestion
from relmodel.formats.gpu.dartagnan.barriers import barrier
from relmodel.formats.gpu.dartagnan.instructions import atomic_update, read, write
from relmodel.formats.litmus.operands import number
from relmodel.program.expressions import Value
from relmodel.program.instructions import Operation, event, fence

_SCOPES = {"scopesg": "SG", "scopewg": "WG", "scopeqf": "QF", "scopedev": "DV"}
_STORAGE, _SEMANTICS = ("sc0", "sc1"), ("semsc0", "semsc1")
_ACCESSES, _DEVICE = ("ld", "st"), ("avdevice", "visdevice")
_KINDS = (*_ACCESSES, "membar", "cbar", *_DEVICE)
#: An instruction that has one of these tokens needs one of those.
_NEEDS = {
    **dict.fromkeys(_ACCESSES, _STORAGE),
    **dict.fromkeys((*_STORAGE, "atom", "nonpriv"), _ACCESSES),
    **dict.fromkeys(("membar", *_SEMANTICS), ("acq", "rel")),
    **dict.fromkeys(("acq", "rel"), _SEMANTICS),
    "av": ("st",),
    "vis": ("ld",),
    "semav": ("rel",),
    "semvis": ("acq",),
}
_TOKENS = {*_NEEDS, *_KINDS, *_SCOPES, "rmw"}
_OPERANDS = re.compile(r"([^\s=]+)(?: ?= ?([^\s=]+)(?: ([^\s=]+))?)?")


class Step(NamedTuple):
    #: Those that are written, and those that they imply.
    tokens: frozenset[str]
    variable: str = ""
    #: The values that it reads and writes, where it says.
    loaded: int | None = None
    stored: int | None = None
    #: For a control barrier, its dynamic instance.
    instance: int | None = None


def read_step(text: str) -> Step:
    opcode, _, operands = text.partition(" ")
    tokens = _tokens(opcode.lower())
    if "cbar" in tokens:
        if not operands:
            raise InputError("expected the number of the barrier's instance")
        return Step(tokens, instance=number(operands))
    if tokens.isdisjoint(_ACCESSES):
        if operands:
            raise InputError(f"expected no operand, found '{operands}'")
        return Step(tokens)
    match = _OPERANDS.fullmatch(operands)
    updates = tokens.issuperset(_ACCESSES)
    if not match or (match[3] and not updates):
        example = "x = 1 2, to read 1 and write 2" if updates else "x = 1"
        raise InputError(f"expected a variable and optionally its value, such as {example}")
    first, second = (None if word is None else number(word) for word in match.group(2, 3))
    if "ld" in tokens:
        return Step(tokens, match[1], first, second)
    return Step(tokens, match[1], stored=first)


def _tokens(opcode: str) -> frozenset[str]:
    written = opcode.split(".")
    for token in written:
        if token not in _TOKENS:
            raise InputError(f"unknown token '{token}'{suggestion(token, _TOKENS)}")
    tokens = set(written)
    if "rmw" in tokens:
        tokens = tokens - {"rmw"} | {"ld", "st", "atom"}
    _check(tokens)
    if "atom" in tokens:
        tokens |= {flag for kind, flag in (("ld", "vis"), ("st", "av")) if kind in tokens}
    if tokens & {"av", "vis"}:
        tokens.add("nonpriv")
    return frozenset(tokens)


def _check(tokens: set[str]) -> None:
    kinds = [kind for kind in _KINDS if kind in tokens]
    if not kinds:
        raise _missing("an instruction", (*_KINDS, "rmw"))
    if kinds == ["ld", "st"] and "atom" not in tokens:
        raise _missing("ld.st", ("atom",))
    single = [] if kinds in (["ld", "st"], ["membar", "cbar"]) else [_KINDS]
    for group in (*single, _STORAGE, tuple(_SCOPES)):
        if len(found := [token for token in group if token in tokens]) > 1:
            raise InputError(f"an instruction cannot have both {found[0]} and {found[1]}")
    for token, kind in (("acq", "ld"), ("rel", "st")):
        if token in tokens and not (tokens >= {kind, "atom"} or tokens & {"membar", "cbar"}):
            raise InputError(f"{token} is only for {kind}.atom, rmw, membar and cbar")
    for token in sorted(tokens):
        if token in _NEEDS and tokens.isdisjoint(_NEEDS[token]):
            raise _missing(token, _NEEDS[token])
        if token in ("atom", "membar", "cbar") and tokens.isdisjoint(_SCOPES):
            raise _missing(token, tuple(_SCOPES))


def _missing(subject: str, options: tuple[str, ...]) -> InputError:
    wanted = f"one of {', '.join(options)}" if len(options) > 1 else options[0]
    return InputError(f"{subject} needs {wanted}")


def lower(step: Step, result: str, stored: Value) -> list[Operation]:
    """Return the operations of a step that reads into `result`, and writes `stored`."""
    tokens, name = step.tokens, step.variable
    if tokens.issuperset(_ACCESSES):
        halves = _tags(tokens - {"rel", "av", "semav"}), _tags(tokens - {"acq", "vis", "semvis"})
        return atomic_update(result, name, lambda _: stored, *halves)
    tags = _tags(tokens)
    if "ld" in tokens:
        return [read(result, name, tags)]
    if "st" in tokens:
        return [write(name, stored, tags)]
    if "cbar" in tokens:
        return barrier([str(step.instance)], [*tags, "F"] if tokens & {"acq", "rel"} else tags)
    return [fence(*tags) if "membar" in tokens else event(tags)]


def _tags(tokens: frozenset[str]) -> list[str]:
    # The half of an update that neither acquires nor releases has no semantics.
    unordered = () if tokens & {"acq", "rel"} else _SEMANTICS
    tags = [_SCOPES.get(x, x.upper()) for x in tokens.difference(_ACCESSES, ["membar"], unordered)]
    return sorted(tags)
