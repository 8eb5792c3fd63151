"""The HTML that notebooks show. It has pictures where Graphviz is installed."""

from __future__ import annotations

import html
from collections.abc import Iterable
from contextlib import suppress

from relmodel.base.errors import RelmodelError
from relmodel.tools.explain.explanation import MOST_LISTED, Explanation
from relmodel.tools.explain.graph import explanation_dot, rendered
from relmodel.tools.explain.graph_edges import pictures
from relmodel.tools.explain.report import explanation_text

MOST_PICTURES = 8


def page(text: str, graphs: Iterable[str]) -> str:
    """Return the graphs, as far as they can be drawn, above some text."""
    parts = []
    with suppress(RelmodelError):
        for graph in graphs:
            parts.append(f'<div style="overflow-x: auto">{rendered(graph)}</div>')
    return "\n".join([*parts, f"<pre>{html.escape(text)}</pre>"])


def explanation_html(explanation: Explanation) -> str:
    legible = [
        index
        for index, picture in enumerate(pictures(explanation))
        if sum(not event.minor for event in picture.execution.events) <= MOST_LISTED
    ]
    graphs = (explanation_dot(explanation, index) for index in legible[:MOST_PICTURES])
    return page(explanation_text(explanation), graphs)
