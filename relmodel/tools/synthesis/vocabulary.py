"""What a writer's forms mean, found by running them through the real format."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from relmodel.events.paths import Path
from relmodel.tools.synthesis.probing import Layout, Register, layouts, path_of, skeleton_of
from relmodel.tools.synthesis.writers.sketch import Action, Form, Sketch, Step
from relmodel.tools.synthesis.writers.writer import Writer


class Part(NamedTuple):
    """One of a form's events."""

    form: Form
    #: Its position among them, and how many follow.
    position: int
    remaining: int
    #: False for a form that has no event, as C's `if`. It takes a place all the same.
    real: bool = False
    tags: frozenset[str] = frozenset()
    located: bool = False
    reads: bool = False
    writes: bool = False
    #: Whether it belongs to the same instruction as the part before.
    continues: bool = False
    #: For each relation that keys decide, its key when the form is on the first location.
    keys: tuple[tuple[str, Hashable], ...] = ()
    #: Its edges inside the form: a relation, and how many parts further the target is.
    edges: frozenset[tuple[str, int]] = frozenset()
    #: The kinds of dependency that reach it when the form has them.
    depends: frozenset[str] = frozenset()
    #: Whether what uses the form's result depends on it.
    feeds: bool = False


class Vocabulary:
    def __init__(self, writer: Writer, detailed: bool = False) -> None:
        """With `detailed`, it knows the forms' register events too."""
        self.writer = writer
        self._load = Step(writer.having(Action.LOAD)[0], 0)
        self.parts_of = {form: self._parts(form) for form in writer.forms}
        self.parts = [part for parts in self.parts_of.values() for part in parts]
        self.layouts: list[Layout] = list(layouts(writer)) if detailed else []
        events = (event for layout in self.layouts for event in layout.events)
        #: Every register event that some form has.
        self.registers = list(dict.fromkeys(x for x in events if isinstance(x, Register)))
        alone = skeleton_of(writer, Sketch("probe", "", [[self._load]]))
        self.test = alone.test
        self.initial_tags = alone.events[0].tags
        #: For each relation between threads, the narrowest level at which they must be together.
        self.scopes: dict[str, str | None] = {x: None for x, _ in alone.test.threads[0].scopes}
        for apart, level in enumerate(writer.levels, 1):
            # The third thread is apart at the first level alone, so that no level is left out.
            groups = dict.fromkeys(writer.levels[:apart], (0, 1, 0)) | {writer.levels[0]: (0, 1, 2)}
            test = skeleton_of(writer, Sketch("probe", "", [[self._load]] * 3, {}, groups)).test
            for name, _ in set(test.threads[0].scopes) - set(test.threads[1].scopes):
                self.scopes[name] = self.scopes.get(name) or level

    def _path(self, *steps: Step) -> Path:
        return path_of(self.writer, steps)

    def _parts(self, form: Form) -> list[Part]:
        """Run a form after a load that it depends on in every way that it can."""
        kinds = self.writer.dependencies(form)
        step = Step(form, 0, 1, sources=dict.fromkeys(kinds, 0))
        path, start = self._path(self._load, step), len(self._path(self._load).events)
        edges = {(name, a, b) for name, pairs in path.edges.items() for a, b in pairs}
        feeding = self._feeding(step._replace(sources={})) if form.action.reads else set()
        parts = [
            Part(
                form,
                position=i - start,
                remaining=len(path.events) - 1 - i,
                real=True,
                tags=event.tags,
                located=event.location is not None,
                reads=event.reads,
                writes=event.value is not None,
                continues=event.step == path.events[i - 1].step,
                keys=event.keys,
                edges=frozenset((name, b - a) for name, a, b in edges if a == i),
                depends=frozenset(name for name, a, b in edges if a < start and b == i),
                feeds=i - start in feeding,
            )
            for i, event in enumerate(path.events[start:], start)
        ]
        return parts or [Part(form, 0, 0)]

    def _feeding(self, step: Step) -> set[int]:
        for form in self.writer.forms:
            for kind in self.writer.dependencies(form):
                path = self._path(step, Step(form, 0, 1, sources={kind: 0}), self._load)
                own = len(self._path(step).events)
                return {a for a, b in path.edges.get(kind, ()) if a < own <= b}
        return set()
