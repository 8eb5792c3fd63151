"""Running made-up programs through the real format, to see which events they have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from relmodel import formats
from relmodel.base import files
from relmodel.base.errors import RelmodelError, UnsupportedError
from relmodel.events.exploration import unrolled
from relmodel.events.paths import Event, Path
from relmodel.events.skeletons import Skeleton, skeletons
from relmodel.program.expressions import SYMBOLIC
from relmodel.tools.synthesis.writers.sketch import UNWRITTEN, Action, Form, Sketch, Step
from relmodel.tools.synthesis.writers.writer import Writer

#: The registers that `Writer` hands out under these names.
RESULT, STATUS, BASE = "result", "status", "base"
#: This starts the name of a register that all the forms of a thread share.
SHARED = "shared "


class Register(NamedTuple):
    """A form's read or write of a register."""

    tags: frozenset[str]
    #: One of the names above, or a kind of dependency for the result that it starts from.
    name: str
    #: How many such events the form has before it.
    serial: int


class Layout(NamedTuple):
    """All the events of a form that has certain kinds of dependency."""

    form: Form
    kinds: Sequence[str]
    #: A number is a position among the form's other events.
    events: Sequence[Register | int]
    #: The instruction of each.
    steps: Sequence[int]
    #: By relation, edges between positions in `events`.
    edges: Mapping[str, Sequence[tuple[int, int]]]


def skeleton_of(writer: Writer, sketch: Sketch, detailed: bool = False) -> Skeleton:
    """Return a sketch's events when each update succeeds, unless its form is one that fails."""
    (test,) = formats.parse(files.from_text(writer.write(sketch), sketch.name), writer.reading)
    if isinstance(test, RelmodelError):
        raise test

    def rank(found: Skeleton) -> tuple[bool, int, int]:
        values = [event.value for event in found.events if event.value is not None]
        return UNWRITTEN not in values, len(values), len(found.events)

    return max(skeletons(test, unrolled(test, 0, detailed)), key=rank)


def path_of(writer: Writer, steps: Sequence[Step], detailed: bool = False) -> Path:
    return skeleton_of(writer, Sketch("probe", "", [steps]), detailed).paths[0]


def layouts(writer: Writer) -> Iterator[Layout]:
    if writer.levels or formats.architecture(writer.architecture).unordered_operands:
        raise UnsupportedError(f"the search cannot take a catdep model of {writer.architecture}")
    for form in writer.forms:
        kinds = writer.dependencies(form)
        # A branch always depends on something.
        fewest = 1 if form.action is Action.BRANCH else 0
        for count in range(fewest, len(kinds) + 1):
            yield from (_layout(writer, form, some) for some in combinations(kinds, count))


def _layout(writer: Writer, form: Form, kinds: Sequence[str]) -> Layout:
    """Run the form after a load for each dependency, and again to see which registers change."""
    steps = [Step(writer.having(Action.LOAD)[0], 0)] * len(kinds)
    step = Step(form, 1, 1, sources={kind: i for i, kind in enumerate(kinds)})
    steps += [step, step, step._replace(location=2)]
    paths = [path_of(writer, steps[: i + 1], detailed=True) for i in range(len(steps))]
    path, ends = paths[-1], [0, *(len(x.events) for x in paths)]
    *loads, here, again, elsewhere = (path.events[a:b] for a, b in pairwise(ends))
    names = {_result(path, events): kind for kind, events in zip(kinds, loads, strict=True)}
    if form.action.reads:
        names[_result(path, here)] = RESULT
    seen: Counter[object] = Counter()
    events: list[Register | int] = []
    for event, second, third in zip(here, again, elsewhere, strict=True):
        key: tuple[frozenset[str], str] | None = None
        if isinstance(register := event.location, str):
            name = SHARED + register if register == third.location else BASE
            key = event.tags, names.get(register, name if register == second.location else STATUS)
        events.append(Register(*key, seen[key]) if key else seen[key])
        seen[key] += 1
    inside = range(ends[-4], ends[-3])
    edges = {
        name: [(a - inside[0], b - inside[0]) for a, b in pairs if a in inside and b in inside]
        for name, pairs in path.edges.items()
    }
    return Layout(form, kinds, events, [event.step for event in here], edges)


def _result(path: Path, events: Sequence[Event]) -> str | None:
    """Return the last register that the events leave a value in which is not known."""
    written = (x.location for x in reversed(events) if "Wreg" in x.tags)
    return next((x for x in map(str, written) if type(path.registers[x]) in SYMBOLIC), None)
