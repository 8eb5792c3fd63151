"""One run of a launch: its events, and the decisions that led to them.

A run computes with numbers. A number that came from memory also remembers how it was computed, so
one trace stands for every execution that takes the same branches and uses the same addresses.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from relmodel.base.source import Span


class Why(Enum):
    """Why a value is unknown."""

    UNMODELLED = auto()
    #: Memory that nothing has written.
    UNSET = auto()
    #: A clock, on which a branch may go either way.
    TIME = auto()
    #: It is one of more values than are followed.
    TOO_MANY = auto()


class Unknown(NamedTuple):
    why: Why
    #: Such as `the result of mma on line 7`.
    text: str


Number = int | Unknown
Function = Callable[..., Number]


class Traced:
    """A value that other executions may not share. `value` is what it is in this run."""

    __slots__ = ("value",)
    value: Number


Datum = Number | Traced


class Computed(Traced):
    __slots__ = ("args", "function")

    def __init__(self, value: Number, function: Function, args: Sequence[Datum]) -> None:
        self.value, self.function, self.args = value, function, args


class Either(Traced):
    """0 or 1, as an execution likes."""

    __slots__ = ("passes",)

    def __init__(self, value: int, passes: Callable[[int], bool]) -> None:
        #: Says after the run whether this will, in time, end the loop that has a given head.
        self.value, self.passes = value, passes


class Last(Traced):
    """What a cell holds at the end."""

    __slots__ = ("cell",)

    def __init__(self, cell: Cell) -> None:
        self.value, self.cell = number(cell.writer.written), cell


@dataclass(frozen=True)
class Lenient:
    """A function that may have a result though some of its operands are unknown."""

    function: Function

    def __call__(self, *args: Number) -> Number:
        return self.function(*args)


def _selected(a: Number, b: Number, condition: Number) -> Number:
    if isinstance(condition, Unknown):
        return a if a == b else condition
    return a if condition else b


def equal(a: int, b: int) -> int:
    return int(a == b)


def unequal(a: int, b: int) -> int:
    return int(a != b)


#: Takes a, b and a condition. A formula has this and the two above without trying every pair.
SELECT = Lenient(_selected)


def number(datum: Datum) -> Number:
    return datum.value if isinstance(datum, Traced) else datum


def result(function: Function, args: Sequence[Number]) -> Number:
    for arg in args:
        if isinstance(arg, Unknown) and type(function) is not Lenient:
            return arg
    return function(*args)


def apply(function: Function, args: Sequence[Datum]) -> Datum:
    for arg in args:
        if type(arg) is not int:
            break
    else:
        return function(*args)
    value = result(function, [x.value if isinstance(x, Traced) else x for x in args])
    return Computed(value, function, args) if any(isinstance(x, Traced) for x in args) else value


class Site(NamedTuple):
    """An instruction."""

    #: Its line in the programmer's source, or else `code`.
    span: Span
    code: Span
    text: str


@dataclass(frozen=True, eq=False, slots=True)
class Actor:
    """Whatever has a program order: a thread, an asynchronous copy, or a barrier's hub."""

    #: The same in every run.
    key: Hashable
    name: str
    #: By the name of a scope's relation, the instance that it is in.
    scopes: Mapping[str, int]
    #: The thread that started it, if it is no thread.
    owner: Actor | None = None


class Cell:
    """Bytes that no access takes a part of."""

    __slots__ = (
        "initial",
        "is_of_block",
        "is_shared",
        "offset",
        "region",
        "size",
        "user",
        "writer",
    )

    def __init__(
        self, region: str, offset: int, size: int, value: Datum, is_of_block: bool
    ) -> None:
        self.region, self.offset, self.size = region, offset, size
        self.is_of_block = is_of_block
        self.initial = Event(None, 0, _INITIAL, None, None)
        self.initial.cell, self.initial.written = self, value
        #: The write whose value it holds now.
        self.writer = self.initial
        #: The latest to access it, and whether it has been reached by another or in another way.
        self.user: Actor | None = None
        self.is_shared = False


_INITIAL = frozenset({"M", "W", "IW"})


class Event(Traced):
    """As a value, it is what it reads."""

    __slots__ = (
        "actor", "cell", "commutes", "control", "extent", "site", "source", "step", "tags",
        "written",
    )  # fmt: skip

    def __init__(
        self,
        actor: Actor | None,
        step: int,
        tags: frozenset[str],
        control: Control | None,
        site: Site | None,
    ) -> None:
        self.actor, self.step, self.tags, self.value = actor, step, tags, 0
        self.control, self.site = control, site
        self.cell: Cell | None = None
        #: The offset and size of the access that this is a piece of.
        self.extent = (0, 0)
        #: The write that it reads from in this run, or that it overwrites.
        self.source: Event | None = None
        self.written: Datum = 0
        #: For a relaxed store of a constant, and for a relaxed update whose result is unused.
        self.commutes: Commuting | None = None

    @property
    def key(self) -> Hashable:
        """The same in every run that gets here by the same decisions."""
        return self.actor and (self.actor.key, self.step, self.cell and self.cell.offset)


class Commuting(NamedTuple):
    name: str
    #: If not all operands commute, says whether these do. The first is the value before them.
    holds_for: Callable[[Sequence[Any]], bool] | None = None


class Control:
    """What has to happen as in this run for an event to take place."""

    __slots__ = ("after",)

    def __init__(self, after: Sequence[Control]) -> None:
        self.after = after


class Spin(NamedTuple):
    """A turn of a loop that may leave everything as it was, and so be repeated for ever."""

    events: Sequence[Event]
    #: 1 if it changes nothing.
    is_idle: Datum
    #: If one of these says so, the loop ends by itself, as a wait for a clock does.
    passing: Sequence[Callable[[], bool]]


class Decision(Control):
    """A branch, an address or another operand that the run needed as a number."""

    __slots__ = ("at", "datum", "key", "outcome", "spin", "swap")

    def __init__(self, at: Event, key: Hashable, datum: Traced, outcome: Number | None) -> None:
        super().__init__([at.control] if at.control else [])
        self.at, self.key, self.datum = at, key, datum
        #: None if the thread stayed here, in its spin.
        self.outcome = outcome
        #: The outcome that ends such a turn, if one does.
        self.spin: tuple[int, Spin] | None = None
        #: If that turn ends with a compare-and-swap, the decision whether it writes.
        self.swap: Decision | None = None


class Untaken(Control):
    """The other outcome of a decision between 0 and 1, where the run has 0."""

    __slots__ = ("decision",)

    def __init__(self, decision: Decision) -> None:
        super().__init__([decision])
        self.decision = decision


class Ending(Enum):
    """Why a thread did not get to its end."""

    ASSERTION = auto()
    MEMORY = auto()
    DIVERGENCE = auto()
    SPINNING = auto()
    BLOCKED = auto()
    UNSUPPORTED = auto()
    #: It needs what unset memory holds.
    UNSET = auto()
    #: What happens next depends on which thread is quicker, and only one order was run.
    TIMING = auto()
    #: Not everything that it may do was explored.
    OPEN = auto()
    #: A script asked for what cannot happen.
    ABANDONED = auto()

    @classmethod
    def for_unknown(cls, value: Unknown) -> Ending:
        """Return the ending of a thread that needs this value as a number."""
        return {Why.UNSET: cls.UNSET, Why.TOO_MANY: cls.OPEN}.get(value.why, cls.UNSUPPORTED)


class Stop(NamedTuple):
    ending: Ending
    text: str
    at: Event
    spin: Spin | None = None
    #: Other events that a report should show.
    others: Sequence[Event] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Order:
    """Barriers must make one event happen before another, or else there is a stop."""

    first: Event
    second: Event
    otherwise: Stop
    #: Whether atomics cannot do that in their place.
    needs_barriers: bool = False


class Final(NamedTuple):
    """What the launch says that memory must hold at the end."""

    datum: Datum
    accepts: Callable[[int], bool]
    #: Words a wrong value.
    complaint: Callable[[int], str]
    site: Site


#: A link that says what waited for what, whether or not that orders memory.
MEETS = "meets"


@dataclass(eq=False)
class Trace:
    #: In the order of the run.
    events: list[Event] = field(default_factory=list)
    #: Relations by their names: each of some events is related to each of some others.
    links: dict[str, list[tuple[Sequence[Event], Sequence[Event]]]] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    #: Stops that threads go on from, for whatever else may be found.
    doubts: list[Stop] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
    #: Where each thread that finished did so.
    ends: list[Control] = field(default_factory=list)
    finals: list[Final] = field(default_factory=list)
    #: The groups of threads that are owed no progress until they start, with their names.
    starts: dict[Control, str] = field(default_factory=dict)

    def link(self, name: str, sources: Sequence[Event], targets: Sequence[Event]) -> None:
        self.links.setdefault(name, []).append((sources, targets))


@dataclass(frozen=True)
class Script:
    """How a run is to begin. Everything is given by its key."""

    #: These are binding.
    outcomes: Mapping[Hashable, Number] = field(default_factory=dict)
    #: The rest only steer the run, so that its later decisions are likely to be possible ones.
    sources: Mapping[Hashable, Hashable] = field(default_factory=dict)
    #: Of two writes, memory keeps the one of higher rank, or the one that has none.
    ranks: Mapping[Hashable, int] = field(default_factory=dict)
    #: The regions and offsets that those are about.
    cells: frozenset[tuple[str, int]] = frozenset()
