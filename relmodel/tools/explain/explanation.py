"""What `explain` finds: plain data, which can be pickled or written as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from relmodel.base.errors import InconclusiveError
from relmodel.base.source import Span

Pair = tuple[int, int]
#: An execution with more events than this is not listed whole, as it would fill several screens.
MOST_LISTED = 100


@dataclass(frozen=True)
class Position:
    file: str
    line: int

    @classmethod
    def of(cls, span: Span) -> Position:
        return cls(span.source.name, span.line)


@dataclass(frozen=True)
class Thread:
    name: str
    #: Outermost first: each scope's name, and which instance of it the thread is in.
    scopes: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Event:
    #: Unique in its execution: a, b, c..., or init.x for an initial write.
    name: str
    #: None for an initial write.
    thread: int | None
    #: Events of one execution of one instruction have the same step.
    step: int
    instruction: str
    line: int
    #: Such as `R x=1`, `W y=2`, `RMW x=0->1` or `F`.
    action: str
    tags: tuple[str, ...]
    #: A register access, a branch or what an excerpt leaves out: shown only if an edge touches it.
    minor: bool


@dataclass(frozen=True)
class Execution:
    """One candidate. Everything else refers to an event by its index in `events`."""

    threads: tuple[Thread, ...]
    events: tuple[Event, ...]
    #: The label and value of each part of the final state.
    state: tuple[tuple[str, str], ...]
    rf: tuple[Pair, ...]
    #: The model's own co, which is empty if its checks use none. Past `MOST_LISTED` events, it
    #: has only the edges from each write to the next.
    co: tuple[Pair, ...]
    #: The definitions that the caller asked for. A set is given by its diagonal.
    shown: Mapping[str, tuple[Pair, ...]]
    #: Whether the relations keep to the few events that a violation in a long execution involves.
    is_excerpt: bool = False


@dataclass(frozen=True)
class Edge:
    """That (source, target) is in a relation, or an event in a set, and why."""

    #: A name, or an expression where the model gives none.
    relation: str
    source: int
    target: int
    is_set: bool = False
    #: Where the model defines the name; None if it is predefined or an expression.
    position: Position | None = None
    #: The edges of the definition that make this one hold.
    steps: tuple[Edge, ...] = ()
    #: It is *not* in the relation, which was subtracted.
    absent: bool = False
    #: The path goes along it from target to source.
    backwards: bool = False
    #: It is a further operand of an intersection, and so runs beside the path.
    aside: bool = False

    @property
    def ends(self) -> Pair:
        """Its events, in the order in which the path meets them."""
        return (self.target, self.source) if self.backwards else (self.source, self.target)


def path(edges: Iterable[Edge]) -> list[Edge]:
    """Return the edges that lead from event to event, with each loop opened into its own."""
    found: list[Edge] = []
    for edge in edges:
        if not (edge.is_set or edge.absent or edge.aside):
            found += [edge] if edge.source != edge.target else path(edge.steps)
    return found


def touched(edges: Iterable[Edge]) -> set[int]:
    """Return the events that a derivation mentions."""
    return {x for edge in edges for x in (edge.source, edge.target, *touched(edge.steps))}


def leaves(edges: Iterable[Edge]) -> list[Edge]:
    """Return the path in terms of relations that unfold no further."""
    return [leaf for edge in path(edges) for leaf in leaves(edge.steps) or [edge]]


@dataclass(frozen=True)
class Axiom:
    """A check of the model: an axiom, a flag or an `undefined_unless`."""

    name: str
    #: acyclic, irreflexive or empty, after ~ if it is negated.
    predicate: str
    #: The statement, as the model has it.
    text: str
    position: Position
    #: It is a `with` that has nothing to choose from, or a rule of a built-in choice.
    implied: bool


@dataclass(frozen=True)
class Violation:
    """An execution that fails an axiom or raises a flag."""

    axiom: Axiom
    execution: Execution
    #: A shortest cycle, or else a member of what should be empty. If the trouble is that there is
    #: no such thing, as when `~empty` fails, there are no edges.
    edges: tuple[Edge, ...]
    #: The events of that member: a racing pair, or one event of a set.
    member: tuple[int, ...] = ()

    @property
    def cycle(self) -> list[Edge]:
        return [] if self.member else path(self.edges)


@dataclass(frozen=True)
class Rejection:
    """The candidates for which one axiom is the first to fail."""

    example: Violation
    count: int
    #: How many of them no other axiom rejects, so that skipping this one would allow them.
    alone: int
    #: The other axioms that the example fails.
    also: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    """Why one outcome is allowed or forbidden."""

    #: The condition or the final state, in words.
    outcome: str
    witness: Execution | None
    #: The most telling comes first. There is none if no candidate at all reaches the outcome.
    rejections: tuple[Rejection, ...] = ()
    #: If not, the outcome is still forbidden, but only a sample of its candidates was grouped.
    complete: bool = True
    #: Whether an allowed execution was dropped at the loop bound.
    cut_loops: bool = False
    #: If no candidate reaches the outcome, the parts of it that none reaches, such as `x=3`.
    unreachable: tuple[str, ...] = ()
    #: There are no rejections because a rule of the architecture, such as on co, comes first.
    built_in: bool = False
    #: If not, no witness was found, but a loop was left open and so there may be one.
    conclusive: bool = True

    @property
    def allowed(self) -> bool:
        return self.witness is not None


@dataclass(frozen=True)
class Explanation:
    test: str
    file: str
    architecture: str
    model: str
    #: One for each condition of the test, or one for the state that was asked about.
    findings: tuple[Finding, ...]
    #: For each flag that the test raises, an allowed execution that raises it.
    flags: tuple[Violation, ...] = ()
    #: If the test has no allowed execution at all, as when none passes its filter, why not.
    vacuity: Finding | None = None
    #: A loop that still changed something at the limit, past which executions were left out.
    open_loop: Position | None = None

    @property
    def status(self) -> int:
        return InconclusiveError.status if self.open_loop else 0

    @property
    def axioms(self) -> list[str]:
        """The names of the axioms that reject candidates, the most telling first."""
        names = (x.example.axiom.name for found in self.findings for x in found.rejections)
        return list(dict.fromkeys(names))

    def _repr_html_(self) -> str:
        from relmodel.tools.explain.notebook import explanation_html

        return explanation_html(self)
