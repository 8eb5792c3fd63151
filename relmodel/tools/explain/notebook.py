"""The HTML that notebooks show. It has pictures where Graphviz is installed."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from relmodel.base.errors import RelmodelError
from relmodel.base.templates import environment
from relmodel.tools.explain.explanation import MOST_LISTED, Explanation
from relmodel.tools.explain.graph import explanation_dot, rendered
from relmodel.tools.explain.graph_edges import pictures
from relmodel.tools.explain.report import explanation_text

#: Each is a run of Graphviz, which a cell's output must wait for.
MOST_PICTURES = 8


def page(text: str, graphs: Iterable[str]) -> str:
    """Return the graphs, as far as they can be drawn, above some text."""
    drawn = []
    with suppress(RelmodelError):
        for graph in graphs:
            drawn.append(rendered(graph))
    return environment(__package__).get_template("notebook.html").render(pictures=drawn, text=text)


def explanation_html(explanation: Explanation) -> str:
    legible = [
        index
        for index, picture in enumerate(pictures(explanation))
        if sum(not event.minor for event in picture.execution.events) <= MOST_LISTED
    ]
    graphs = (explanation_dot(explanation, index) for index in legible[:MOST_PICTURES])
    return page(explanation_text(explanation), graphs)
