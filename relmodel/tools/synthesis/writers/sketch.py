"""A straight-line test and one of its outcomes, before any architecture's spelling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

#: No location ever holds this, so a compare-and-swap that expects it fails.
UNWRITTEN = 99


class Action(StrEnum):
    LOAD = "load"
    STORE = "store"
    #: Reads a location and stores a constant there, atomically.
    UPDATE = "update"
    FENCE = "fence"
    #: Tests a value that was read, and goes on to the next step either way.
    BRANCH = "branch"
    #: Takes or releases the lock at a location.
    LOCK = "lock"

    @property
    def reads(self) -> bool:
        return self in (Action.LOAD, Action.UPDATE)

    @property
    def writes(self) -> bool:
        return self in (Action.STORE, Action.UPDATE)


class Form(NamedTuple):
    """One way to spell an action."""

    action: Action
    #: Its part in a test's name, and what `--only` calls it.
    label: str
    #: Lines with the placeholders that `Writer` lists.
    code: tuple[str, ...]
    scope: str = ""
    #: If given, it reaches its location by another name, and this is the label of the fence that
    #: reconciles the two names.
    view: str = ""
    #: In C, what it needs its location to be, if an `int` will not do.
    type: str = ""
    #: Whether `generate` leaves it out unless it is asked for by name.
    rare: bool = False


def load(label: str, *code: str, scope: str = "", view: str = "") -> Form:
    return Form(Action.LOAD, label, code, scope, view)


def store(label: str, *code: str, scope: str = "", view: str = "") -> Form:
    return Form(Action.STORE, label, code, scope, view)


def update(label: str, *code: str, scope: str = "") -> Form:
    return Form(Action.UPDATE, label, code, scope)


def fence(label: str, code: str, scope: str = "") -> Form:
    return Form(Action.FENCE, label, (code,), scope)


def branch(*code: str) -> Form:
    return Form(Action.BRANCH, "ctrl", code)


def lock(label: str, code: str, type_: str) -> Form:
    return Form(Action.LOCK, label, (code,), type=type_)


def rare(*forms: Form) -> list[Form]:
    return [form._replace(rare=True) for form in forms]


class Step(NamedTuple):
    form: Form
    #: Locations are numbered from 0, and start out holding 0.
    location: int | None = None
    written: int | None = None
    #: What it reads in the outcome.
    read: int | None = None
    #: For addr, data or ctrl, the earlier step of the thread that this one depends on.
    sources: Mapping[str, int] = {}


class Sketch(NamedTuple):
    name: str
    #: One line that says where the test comes from.
    purpose: str
    threads: Sequence[Sequence[Step]]
    #: The final values of some locations in the outcome.
    finals: Mapping[int, int] = {}
    #: For each of the writer's levels, the number of the group that each thread is in.
    groups: Mapping[str, Sequence[int]] = {}
    #: Whether the test leaves out the executions with any other outcome.
    filtered: bool = False
    #: What a `Result:` comment is to say.
    result: str = ""
