"""A final state that the user asks about, as a proposition."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError, suggestion
from relmodel.base.source import Source
from relmodel.base.tokens import integer
from relmodel.engine.states import State
from relmodel.program.expressions import Address, Expr, Slot, Value, call, op
from relmodel.program.litmus import FAULT, Test
from relmodel.running.wording import state_text

_ADDRESS = re.compile(r"(.*?)([-+]\d{1,9})?", re.DOTALL)
#: A descriptor, an instruction or a vector has commas of its own.
_PART = re.compile(r"""[^;,\s/\\](?:\([^;=]*\)|"[^"]*"|\{[^}]*\}|[^;,/\\])*""")
_FAULT = re.compile(r"~?Fault\((?:[^()]|\([^()]*\))*\)")
#: These are shown as they are kept, and are no addresses.
_CONSTANTS = ("(", ":", "{", "NOP", "instr:")


def state_goal(test: Test, state: State | str) -> tuple[str, Expr]:
    """Return the state in words, and the proposition that an execution ends with it."""
    labels = [observed.label for observed in test.observed[: test.shown]]
    faults: list[str] = []
    if isinstance(state, str):
        faults = [x.replace(" ", "") for x in _FAULT.findall(state)]
        values = _parse_state(labels, _FAULT.sub(lambda x: " " * len(x[0]), state))
        if labels and not values and not faults:
            raise InputError("the state is empty; give places and their values, such as x=1")
    elif len(state) == len(labels):
        values = dict(enumerate(state))
    else:
        raise InputError(f"a state of this test has {len(labels)} values, not {len(state)}")
    equalities = [op("==", Slot(i), value) for i, value in values.items()]
    text = state_text((labels[i], value) for i, value in values.items())
    text = " ".join([text, *(f"{fault};" for fault in faults)]).strip()
    return f"the state {text}", op("and", 1, *equalities, *(_fault_goal(labels, x) for x in faults))


def _fault_goal(labels: list[str], text: str) -> Expr:
    """Return the proposition for a fault as a log lists it: taken, or after ~ an atom unmatched."""
    atoms = {x: Slot(i) for i, x in enumerate(labels) if x.startswith(FAULT)}
    if (atom := atoms.get(text.removeprefix("~"))) is not None:
        return op("==" if text[0] == "~" else "!=", atom, 0)
    if text[0] == "~" or not atoms:
        raise InputError(f"the test does not observe '{text.removeprefix('~')}'")
    return op("or", 0, *(call(_lists, slot, text) for slot in atoms.values()))


def _lists(faults: Value, fault: Value) -> Value:
    return int(fault in str(faults).split())


def _parse_state(labels: list[str], text: str) -> dict[int, Value]:
    source, values = Source("--state", text), dict[int, Value]()
    places = {label.strip("[]").lower(): i for i, label in enumerate(labels)}
    places |= {label.strip("[]"): i for i, label in enumerate(labels)}
    for part in _PART.finditer(text):
        label, _, value = (x.strip() for x in part[0].partition("="))
        span = source.at(part.start())
        if not value:
            raise InputError("expected a place and its value, such as x=1", span)
        place = places.get(label.strip("[]"), places.get(label.strip("[]").lower()))
        if place is None:
            hint = suggestion(label, labels) or f"; it observes {', '.join(labels)}"
            raise InputError(f"the test does not observe '{label}'{hint}", span)
        if place in values:
            raise InputError(f"'{label}' is given twice", span)
        values[place] = _parse_value(value)
    return values


def _parse_value(word: str) -> Value:
    if (number := integer(word)) is not None:
        return number
    if word.startswith(_CONSTANTS):
        return re.sub(r",(?=\w+:)", ", ", word) if word[0] == "(" else word
    match = _ADDRESS.fullmatch(word)
    assert match
    return Address(match[1], int(match[2] or 0))
