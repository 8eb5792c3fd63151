"""Pictures of candidates, and herd7's `-show`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from relmodel.algebra.terms import Term
from relmodel.base.errors import LimitError, RelmodelError
from relmodel.base.limits import Budget, budget, deep_recursion
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure
from relmodel.engine.settings import Settings
from relmodel.program.expressions import Expr, op
from relmodel.program.litmus import Quantifier, Test
from relmodel.running.configuration import Drawing
from relmodel.running.wording import state_text
from relmodel.tools.executions.listing import Wanted, listing
from relmodel.tools.executions.pieces import Piece
from relmodel.tools.executions.scope import Scope, is_decided
from relmodel.tools.explain.example import Example
from relmodel.tools.explain.explanation import Pair
from relmodel.tools.explain.graph import picture_dot
from relmodel.tools.explain.graph_edges import Picture
from relmodel.tools.explain.routes import Graph

#: For each value of `-show`, the quantifiers under which it wants the proposition to be false.
_NEGATED = {
    "prop": (),
    "neg": tuple(Quantifier),
    "wit": (Quantifier.FORALL,),
    "cond": (Quantifier.NOT_EXISTS,),
}
#: Drawing more would take many minutes, and nobody would look at them.
_MOST_PICTURES = 10_000


class Painter:
    """Draws candidates with the values of a scope's expressions."""

    def __init__(self, model: Model, scope: Scope) -> None:
        self._model, self._scope = model, scope
        # An example finds co in the checks, and so lacks it if they are skipped.
        self._co = Scope(model, drawn={"co": True})
        #: The labels that have been drawn.
        self.labels: set[str] = set()

    def graphs(self, piece: Piece) -> Iterator[str]:
        """Yield each execution in the DOT language."""
        shown, co = _decided(self._scope, piece), _decided(self._co, piece).get("co")
        self.labels.update(shown)
        plan, test = replace(piece.plan, shown=shown), piece.skeleton.test
        heading = f"{piece.test} under {self._model.name(test.architecture)}"
        for row, place in enumerate(piece.places.tolist()):
            budget().check()
            example = Example(plan, piece.candidates, 1 << place)
            direct = {label: _direct(example.deriver.pairs(term)) for label, term in shown.items()}
            order = example.execution.co or (_direct(example.deriver.pairs(co)) if co else ())
            picture = Picture(
                _title(piece, row), replace(example.execution, co=order, shown=direct)
            )
            yield picture_dot(f"candidate{piece.ids[row]}", heading, picture, test.architecture)


def _decided(scope: Scope, piece: Piece) -> dict[str, Term]:
    ((shown, _),) = scope.terms([piece])
    return {label: term for label, term in shown.items() if is_decided(term, piece.plan)}


def _direct(graph: Graph) -> tuple[Pair, ...]:
    """As herd7 does, leave out an edge that two others imply. On a cycle, all might go."""
    return tuple(graph if graph.loops or graph.shortest_cycles() else graph.covering())


def _title(piece: Piece, row: int) -> str:
    checks = piece.checks.items()
    failed = [name.label for name, x in checks if not name.is_flag and not x[row]]
    raised = [name.label for name, x in checks if name.is_flag and x[row]]
    title = f"Candidate {piece.ids[row]}: {'allowed' if piece.allowed[row] else 'rejected'}"
    for verb, labels in (("fails", failed), ("raises", raised)):
        title += f"; {verb} {', '.join(labels)}" if labels else ""
    labels = [observed.label for observed in piece.skeleton.test.observed]
    state = state_text(zip(labels, piece.states[piece.endings[row]] or (), strict=False))
    return f"{title}\n{state}".strip()


class Drawn(NamedTuple):
    test: Test
    #: A graph for each execution.
    dot: str
    #: The names of `-doshow` that could not be drawn.
    missing: Sequence[str]


def draw(
    tests: Iterable[Test | Failure], model: Model, settings: Settings, drawing: Drawing
) -> Iterator[Drawn | Failure]:
    """Yield the pictures of each test that `-show` asks for."""
    painter = Painter(model, Scope(model, drawn=drawing.drawn))
    most = _MOST_PICTURES + 1 if drawing.most is None else drawing.most
    wanted = Wanted(True, partial(_proposition, drawing.show), most=most)
    pieces: list[Piece] = []
    for found in listing(tests, model, settings, wanted):
        if isinstance(found, Piece):
            if len(found):
                pieces.append(found)
            continue
        own, pieces = pieces, []
        if found.failure:
            yield found.failure
            continue
        assert found.test
        try:
            if drawing.most is None and sum(map(len, own)) > _MOST_PICTURES:
                raise LimitError(f"over {_MOST_PICTURES:,} executions to draw; -nshow N draws N")
            dot = _joined(painter, own, settings)
        except RelmodelError as error:
            yield Failure.of(found.test, model, error)
        else:
            yield Drawn(found.test, dot, _missing(drawing.drawn, painter) if own else [])


def _joined(painter: Painter, pieces: Sequence[Piece], settings: Settings) -> str:
    graphs, size = [], 0
    with Budget(settings.timeout, settings.memory), deep_recursion():
        for graph in (graph for piece in pieces for graph in painter.graphs(piece)):
            graphs.append(graph)
            size += len(graph)
            # The text is copied twice on its way to the file.
            budget().afford(3 * size, "the pictures")
    return "".join(graphs)


def _missing(drawn: Mapping[str, bool], painter: Painter) -> list[str]:
    return [name for name, is_drawn in drawn.items() if is_drawn and name not in painter.labels]


def _proposition(show: str, test: Test) -> Expr:
    """Of a test with several conditions, an execution is drawn if any of them asks for it."""
    if show == "all" or not test.conditions:
        return int(show != "neg")
    wanted = (
        op("not", x.proposition) if x.quantifier in _NEGATED[show] else x.proposition
        for x in test.conditions
    )
    return op("or", 0, *wanted)
