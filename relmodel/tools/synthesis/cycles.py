"""The tests of all critical cycles up to a size.

A cycle goes through threads of two accesses to different locations, and threads of a lone write.
The directions of the accesses settle the edge (rf, fr or co) from each thread to the next, so a
family is a necklace of thread shapes, and a test is a necklace of threads.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.files import PathLike
from relmodel.base.memos import streamed_run
from relmodel.base.source import Source
from relmodel.engine.model import Model
from relmodel.running.loading import listed, options_for
from relmodel.tools.synthesis.writers import writer_for
from relmodel.tools.synthesis.writers.sketch import Action, Sketch, Step
from relmodel.tools.synthesis.writers.writer import Writer

#: Past 12 accesses even the plainest vocabulary gives more tests than anyone runs.
SIZES = range(2, 13)
#: In this order, the least rotation of a family is the one that the literature prints.
_SHAPES = ("W", "WW", "RR", "RW", "WR")
_ACTIONS = {"R": Action.LOAD, "W": Action.STORE}
_EDGES = {"WR": "rf", "RW": "fr", "WW": "co"}
_NICKNAMES = {
    "WW": "CoWW", "RW": "CoRW1", "WR": "CoWR0", "W+RR": "CoRR", "W+RW": "CoRW2",
    "WW+RR": "MP", "WR+WR": "SB", "RW+RW": "LB", "WW+WR": "R", "WW+RW": "S", "WW+WW": "2+2W",
    "W+RW+RR": "WRC", "W+RR+WR": "RWC", "W+RW+RW": "WWC", "W+RW+WR": "WRW+WR",
    "W+RR+WW": "WRR+2W", "W+RW+WW": "WRW+2W",
    "W+RR+W+RR": "IRIW", "W+RR+W+RW": "IRRWIW", "W+RW+W+RW": "IRWIW",
    "WW+RW+RR": "ISA2", "WW+RR+WR": "W+RWC", "WW+RW+WR": "Z6.0", "WW+WW+RW": "Z6.1",
    "WW+RW+RW": "Z6.2", "WW+WW+RR": "Z6.3", "WW+WR+WR": "Z6.4", "WW+WW+WR": "Z6.5",
}  # fmt: skip
_RINGS = {"WR": "SB", "RW": "LB", "WW": "2W"}

Family = tuple[str, ...]


@dataclass(frozen=True)
class GeneratedTest:
    name: str
    family: str
    accesses: int
    text: str


class _Thread(NamedTuple):
    """A thread's steps without locations and values. The first and the last are its accesses."""

    label: str
    steps: tuple[Step, ...]
    plain: bool = False
    #: What opens and closes a critical section around them.
    section: tuple[Step, ...] = ()

    @property
    def views(self) -> int:
        return sum(bool(step.form.view) for step in self.steps)


@streamed_run
def generate(
    architecture: str,
    size: int,
    only: Collection[str] | None = None,
    *,
    macros: PathLike | Source | None = None,
) -> Iterator[GeneratedTest]:
    """Yield a test for each cycle of up to `size` accesses, smallest first.

    `only` names the fences, dependencies and annotations to use; by default, all but the rare.
    With the kernel's `macros`, C is written with its primitives.
    """
    if size not in SIZES:
        raise InputError(f"the size must be from {SIZES[0]} to {SIZES[-1]} accesses, not {size}")
    reading = options_for(Model(), macros)
    writer = writer_for(architecture, reading).only(None if only is None else listed(only))
    families = (family for accesses in range(size + 1) for family in _families(accesses))
    return (test for family in families for test in _tests(writer, family))


def _sequences(accesses: int) -> Iterator[Family]:
    if accesses == 0:
        yield ()
    for shape in _SHAPES:
        if len(shape) <= accesses:
            yield from ((shape, *rest) for rest in _sequences(accesses - len(shape)))


def _families(accesses: int) -> Iterator[Family]:
    for family in _sequences(accesses):
        links = list(zip(family, family[1:] + family[:1], strict=True))
        # co and fr absorb a co that follows, so a lone write adds to a cycle only before an rf.
        minimal = all(b[0] == "R" for a, b in links if a == "W")
        if family and minimal and all(a[-1] + b[0] in _EDGES for a, b in links):
            if _is_least([_SHAPES.index(shape) for shape in family]):
                yield family


def _is_least(*necklaces: Sequence[int]) -> bool:
    """Whether no turn of the necklaces together makes them smaller, the first counting most."""
    turns = [[[*x[i:], *x[:i]] for x in necklaces] for i in range(len(necklaces[0]))]
    return min(turns) == turns[0]


def _nickname(family: Family) -> str:
    if len(family) > 2 and len(set(family)) == 1:
        return f"{len(family)}.{_RINGS[family[0]]}"
    return _NICKNAMES.get("+".join(family), "+".join(family))


def _threads(writer: Writer, shape: str, scope: str) -> list[_Thread]:
    """Return the ways to write a thread: with a fence, a dependency, or annotations."""
    forms = [form for form in writer.forms if form.scope in ("", scope) and not form.rare]
    ends = [[Step(x) for x in forms if x.action is _ACTIONS[direction]] for direction in shape]
    if shape == "W":
        return [_Thread(x.form.label.upper(), (x,), writer.is_plain(x.form)) for x in ends[0]]
    first, last = ends[0][0], ends[1][0]
    fences = {form.label: Step(form) for form in forms if form.action is Action.FENCE}
    special = (writer.control_fence, *writer.declarations, *chain(*writer.sections.values()))
    threads = [_Thread(name, (first, x, last)) for name, x in fences.items() if name not in special]
    for name, labels in writer.sections.items():
        section = tuple(Step(x) for label in labels for x in forms if x.label == label)
        if len(section) == 2:
            threads.append(_Thread(name, (first, last), section=section))
    if shape[0] == "R":
        for kind in writer.dependencies(last.form):
            threads.append(_Thread(kind, (first, last._replace(sources={kind: 0}))))
        for branch in (Step(x, sources={"ctrl": 0}) for x in writer.having(Action.BRANCH)):
            threads.append(_Thread("ctrl", (first, branch, last)))
            if fence := fences.get(writer.control_fence):
                label = "ctrl" + writer.control_fence.replace(".", "")
                threads.append(_Thread(label, (first, branch, fence, last)))
    for a, b in list(product(*ends))[1:]:
        annotations, view = a.form.label + b.form.label, a.form.view or b.form.view
        threads.append(_Thread("po" + annotations, (a, b)))
        if view in fences:
            threads.append(_Thread("proxy" + annotations, (a, fences[view], b)))
    return [*threads, _Thread("po", (first, last), plain=True)]


def _combinations(options: Sequence[list[_Thread]], views: int) -> Iterator[tuple[int, ...]]:
    """Pick one of each thread's options, with at most `views` accesses under another name."""
    if not options:
        yield ()
        return
    for i, thread in enumerate(options[0]):
        if (left := views - thread.views) >= 0:
            yield from ((i, *rest) for rest in _combinations(options[1:], left))


def _placements(writer: Writer, scope: str, threads: int) -> dict[str, dict[str, Sequence[int]]]:
    """Name the ways to spread threads as far as a scope reaches, and one level further."""
    if not writer.levels or threads == 1:
        return {"": {}}
    reach, levels = writer.scopes.index(scope), writer.levels
    spreads = [(f"{level}s", levels[: i + 1]) for i, level in enumerate(levels)]
    spreads.insert(0, (f"1{levels[0]}", ()))
    if optional := writer.optional_level:
        # Threads share a group of this level only in the tests of its scope.
        i = levels.index(optional.name)
        apart = f"{optional.within}s", levels[: i + 1]
        together = f"1{scope}", levels[:i]
        spreads[i : i + 2] = [together if i == reach else apart, apart]
    return {name: dict.fromkeys(x, range(threads)) for name, x in spreads[reach : reach + 2]}


def _tests(writer: Writer, family: Family) -> Iterator[GeneratedTest]:
    nickname, names = _nickname(family), set()
    shapes = [_SHAPES.index(shape) for shape in family]
    for scope in writer.scopes or ("",):
        options = [_threads(writer, shape, scope) for shape in family]
        for picks in _combinations(options, views=1):
            if not _is_least(shapes, picks):
                continue
            threads = [choices[pick] for choices, pick in zip(options, picks, strict=True)]
            scoped = any(step.form.scope for thread in threads for step in thread.steps)
            for placement, groups in _placements(writer, scope, len(family)).items():
                where = "-".join(filter(None, (scope if scoped else "", placement)))
                name = "+".join(filter(None, (nickname, *_labels(threads), where)))
                # A test of unscoped instructions comes up under several scopes.
                if name not in names:
                    names.add(name)
                    text = writer.write(_sketch(name, family, threads, groups))
                    yield GeneratedTest(name, nickname, len("".join(family)), text)


def _labels(threads: Sequence[_Thread]) -> list[str]:
    pairs = [thread for thread in threads if len(thread.steps) > 1]
    lone = [thread for thread in threads if len(thread.steps) == 1]
    labels = [] if all(thread.plain for thread in pairs) else [thread.label for thread in pairs]
    if len(labels) > 1 and len(set(labels)) == 1:
        labels = [labels[0] + "s"]
    return labels + ([] if all(x.plain for x in lone) else [thread.label for thread in lone])


def _sketch(
    name: str, family: Family, threads: Sequence[_Thread], groups: Mapping[str, Sequence[int]]
) -> Sketch:
    """Give out locations, and values that rise along the cycle's edges at each location."""
    code = [list(thread.steps) for thread in threads]
    pairs = [i for i, shape in enumerate(family) if shape != "W"]
    finals = {}
    for location, owner in enumerate(pairs):
        # The accesses to a location run from the end of one pair to the start of the next.
        before = pairs[location - 1]
        lone = [(owner - 1, 0)] if family[owner - 1] == "W" else []
        value = 0
        for thread, position in [(before, -1), *lone, (owner, 0)]:
            step = code[thread][position]._replace(location=location)
            if step.form.action.writes:
                value += 1
                code[thread][position] = step._replace(written=value)
            else:
                code[thread][position] = step._replace(read=value)
        if value > 1:
            finals[location] = value
    for steps, made in zip(code, threads, strict=True):
        # All threads share one lock.
        ends = [step._replace(location=len(pairs)) for step in made.section]
        steps[:] = [*ends[:1], *steps, *ends[1:]]
    edges = []
    for shape, made, following in zip(family, threads, family[1:] + family[:1], strict=True):
        if shape != "W":
            edges.append(made.label)
        edges.append(_EDGES[shape[-1] + following[0]])
    return Sketch(name, f"The cycle {' '.join(edges)}", code, finals, groups)
