"""An architecture's vocabulary, and the printing of a sketch in it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, zip_longest
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.memos import memo
from relmodel.formats import Options
from relmodel.tools.synthesis.writers.sketch import UNWRITTEN, Action, Form, Sketch, Step

_LOCATIONS = "xyzabcdefghijklmnopq"
_OPERANDS = {"address": "addr", "value": "data"}


class Listing(NamedTuple):
    """One thread's share of a test's text."""

    heading: str
    code: list[str]
    #: Each one's name, with its type.
    locations: dict[str, str]


class OptionalLevel(NamedTuple):
    """A level that a test leaves out if its groups are just those of the level within it."""

    name: str
    within: str
    heading: str


def columns(threads: Sequence[Listing]) -> list[str]:
    cells = [[thread.heading, *thread.code] for thread in threads]
    widths = [max(map(len, column)) for column in cells]
    rows = zip_longest(*cells, fillvalue="")
    return [f" {' | '.join(map(str.ljust, row, widths))} ;" for row in rows]


@dataclass(frozen=True)
class Writer:
    """Templates may use these placeholders.

    {location} and {number} are the location's name and the value stored. {result}, {status} and
    {base} are registers: for the value read, for a store-conditional's 0 on success, and with the
    location's address. {source} is the register depended on, and {label} a new label. A
    compare-and-swap that expects {expected} succeeds, and one that expects {unwritten} fails. In a
    form, {address} and {value} stand for the last line of an operand, whose other lines come first.
    """

    architecture: str
    #: The first load and the first store are the plain ones.
    forms: tuple[Form, ...]
    #: Those that templates do not name themselves.
    registers: Sequence[object]
    #: How the initial state and the condition name a register.
    register: str
    #: Templates for "address" and "value", and for "addr" and "data", which add a dependency.
    operands: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: The label of the fence that is of use only after a branch.
    control_fence: str = ""
    #: The groups that threads run in, narrowest first. They are placeholders in `heading`.
    levels: tuple[str, ...] = ()
    #: The scopes of forms: one for each level, and one for the whole system.
    scopes: tuple[str, ...] = ()
    heading: str = "P{thread}"
    optional_level: OptionalLevel | None = None
    #: What the initial state says of a location, under "", and of its other names, by view.
    declarations: Mapping[str, str] = field(default_factory=dict)
    #: What only other accesses than the forms' fill, each with the names by which a model can
    #: tell those accesses from the forms'. A form whose label is one in lower case fills it.
    omitted: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: For each kind of critical section, the labels of the forms that open and close it.
    sections: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    #: Whether a lock may also be loaded and stored, for a model to flag.
    mixes_locks: bool = False
    #: The macros and the like that give its text a meaning.
    reading: Options = field(default_factory=Options)
    equals: str = "="
    layout: Callable[[Sequence[Listing]], list[str]] = columns

    def having(self, action: Action) -> list[Form]:
        return [form for form in self.forms if form.action is action]

    def is_plain(self, form: Form) -> bool:
        accesses = (Action.LOAD, Action.STORE)
        return form.action in accesses and form.label == self.having(form.action)[0].label

    @property
    def lacking(self) -> dict[str, tuple[str, ...]]:
        return {name: x for name, x in self.omitted.items() if name.lower() not in self.labels}

    def dependencies(self, form: Form) -> list[str]:
        """Return the kinds of dependency that can end at a form."""
        if form.action is Action.BRANCH:
            return ["ctrl"]
        used = _placeholders(form.code)
        return [kind for name, kind in _OPERANDS.items() if name in used and kind in self.operands]

    @property
    def labels(self) -> list[str]:
        """Everything that a test may use beside plain loads and stores."""
        labels = [form.label for form in self.forms if not self.is_plain(form)]
        return [*dict.fromkeys(labels), *(x for x in _OPERANDS.values() if x in self.operands)]

    def only(self, labels: Collection[str] | None) -> Writer:
        """Narrow the vocabulary to plain accesses and these labels; None leaves it whole."""
        if labels is None:
            return self
        wanted = {label.lower() for label in labels}
        for label in sorted(wanted - {*self.labels, *(form.label for form in self.forms)}):
            hint = suggestion(label, self.labels) or f"; it has {', '.join(self.labels)}"
            raise InputError(f"{self.architecture} has nothing called '{label}'{hint}")
        forms = (x for x in self.forms if x.label in wanted or self.is_plain(x))
        return replace(
            self,
            forms=tuple(form._replace(rare=False) for form in forms),
            operands={k: x for k, x in self.operands.items() if k in wanted or k in _OPERANDS},
        )

    def _headings(self, sketch: Sketch) -> list[str]:
        size = len(sketch.threads)
        groups = {level: list(sketch.groups.get(level, [0] * size)) for level in self.levels}
        heading, optional = self.heading, self.optional_level
        if optional and groups[optional.name] == groups[optional.within]:
            heading = optional.heading
        places = ({level: numbers[i] for level, numbers in groups.items()} for i in range(size))
        return [heading.format(thread=i, **place) for i, place in enumerate(places)]

    def write(self, sketch: Sketch) -> str:
        labels = (f"LC{i:02}" for i in count())
        threads = [_Thread(self, i, steps, labels) for i, steps in enumerate(sketch.threads)]
        steps = [step for own in sketch.threads for step in own if step.form.type]
        types = {_LOCATIONS[x.location]: x.form.type for x in steps if x.location is not None}
        listings = []
        for heading, thread in zip(self._headings(sketch), threads, strict=True):
            locations = {name: types.get(name, "int") for name in thread.locations}
            listings.append(Listing(heading, thread.code, locations))
        declared = dict.fromkeys(line for thread in threads for line in thread.declarations)
        pointers = ["; ".join(thread.pointers) for thread in threads if thread.pointers]
        initial = [f" {line};" for line in (*declared, *pointers)]
        outcome = [fact for thread in threads for fact in thread.outcome]
        outcome += [(_LOCATIONS[place], value) for place, value in sorted(sketch.finals.items())]
        condition = r" /\ ".join(f"{place}{self.equals}{value}" for place, value in outcome)
        lines = [
            f"{self.architecture} {sketch.name}",
            f'"{sketch.purpose}"',
            *([f"(* Result: {sketch.result} *)"] if sketch.result else []),
            *(["{", *initial, "}"] if initial else ["{ }"]),
            *self.layout(listings),
            *([f"filter ({condition})"] if sketch.filtered and condition else []),
            f"exists ({condition or 'true'})",
        ]
        return "\n".join(lines) + "\n"


# Room for every template of the largest vocabulary, which is Vulkan's.
@memo(2048)
def _placeholders(code: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"\{(\w+)\}", "".join(code))))


class _Thread:
    """Spells one thread's steps, and hands out its registers."""

    def __init__(
        self, writer: Writer, number: int, steps: Sequence[Step], labels: Iterator[str]
    ) -> None:
        self._writer, self._number, self._labels = writer, number, labels
        self._registers: dict[tuple[str, object], object] = {}
        self.code: list[str] = []
        self.locations: dict[str, None] = {}
        self.declarations: list[str] = []
        self.pointers: dict[str, None] = {}
        self.outcome: list[tuple[str, int]] = []
        for position, step in enumerate(steps):
            lines = self._fill(step.form.code, position, step, "ctrl")
            self.code += lines
            if step.read is not None:
                self.outcome.append((self._named("result", position), step.read))
            if "status" in _placeholders(step.form.code):
                self.outcome.append((self._named("status", position), 0))

    def _register(self, use: str, owner: object) -> object:
        if (use, owner) not in self._registers:
            if len(self._registers) == len(self._writer.registers):
                raise UnsupportedError(f"a thread needs over {len(self._registers)} registers")
            self._registers[use, owner] = self._writer.registers[len(self._registers)]
        return self._registers[use, owner]

    def _named(self, use: str, owner: object) -> str:
        return self._writer.register.format(self._register(use, owner), thread=self._number)

    def _location(self, step: Step) -> str:
        assert step.location is not None
        location, view = _LOCATIONS[step.location], step.form.view
        name = f"{location}_{view}" if view else location
        self.locations[name] = None
        templates = filter(None, map(self._writer.declarations.get, ("", view)))
        self.declarations += [x.format(location=location, name=name) for x in templates]
        return name

    def _fill(self, code: tuple[str, ...], position: int, step: Step, kind: str) -> list[str]:
        """`kind` is the dependency that {source} is for."""
        values: dict[str, object] = {
            "number": step.written,
            "expected": step.read or 0,
            "unwritten": UNWRITTEN,
        }
        for name in _placeholders(code):
            if name in _OPERANDS:
                operand = _OPERANDS[name] if _OPERANDS[name] in step.sources else name
                lines = self._fill(self._writer.operands[operand], position, step, operand)
                values[name] = lines.pop()
                self.code += lines
            elif name in ("result", "status"):
                values[name] = self._register(name, position)
            elif name == "source":
                values[name] = self._register("result", step.sources[kind])
            elif name == "location":
                values[name] = self._location(step)
            elif name == "base":
                values[name] = self._register(name, location := self._location(step))
                self.pointers[f"{self._named(name, location)}={location}"] = None
            elif name == "label":
                values[name] = next(self._labels)
        return [line.format_map(values) for line in code]
