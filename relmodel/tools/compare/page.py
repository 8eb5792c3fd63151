"""A comparison as one HTML page that needs no other file."""

from __future__ import annotations

import base64
import hashlib
import html
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.resources import files

from relmodel import __version__
from relmodel.base.errors import RelmodelError, UnsupportedError, printable
from relmodel.tools.compare.comparison import Comparison, Line
from relmodel.tools.compare.report import (
    axiom_counts,
    ranking_lines,
    result_text,
    short_place,
    summary,
)
from relmodel.tools.explain.findings import explain
from relmodel.tools.explain.graph import explanation_svg
from relmodel.tools.explain.report import explanation_text

#: Each picture costs a run of Graphviz, and a dozen kilobytes.
PICTURES = 100
_STATES_LISTED = 12


def _text(value: object) -> str:
    return html.escape("\n".join(map(printable, str(value).expandtabs().split("\n"))))


def _each(tag: str, values: Iterable[object]) -> str:
    return "".join(f"<{tag}>{_text(value)}</{tag}>" for value in values)


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = "".join(f"<tr>{_each('td', row)}</tr>" for row in rows)
    return f"<table><tr>{_each('th', headings)}</tr>{body}</table>"


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def comparison_html(
    comparison: Comparison,
    pictures: int = PICTURES,
    progress: Callable[[int, int], None] | None = None,
) -> str:
    """Every difference is explained in words, and the first `pictures` are also drawn."""
    style, script = (
        files(__package__).joinpath(f"page.{x}").read_text("utf-8") for x in ("css", "js")
    )
    digest = _base64(hashlib.sha256(script.encode()).digest())
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    policy += f"script-src 'sha256-{digest}'"
    title = _text(f"Comparison of {', '.join(comparison.models)}")
    matrix, bodies = _Matrix(comparison, pictures), []
    for line in comparison.lines:
        bodies.append(matrix.body(line))
        if progress:
            progress(len(bodies), len(comparison.lines))
    return "\n".join([
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{style}</style>\n</head>\n<body>\n<h1>{title}</h1>",
        *_overview(comparison),
        "<h2>Tests</h2>",
        _filters(comparison),
        f'<table id="matrix"><thead><tr>{_each("th", ["Test", *comparison.models])}</tr></thead>',
        *bodies,
        f"</table>\n<footer>relmodel {__version__}</footer>",
        f"<script>{script}</script>\n</body>\n</html>\n",
    ])  # fmt: skip


def _overview(comparison: Comparison) -> Iterator[str]:
    yield f"<p>{_text('. '.join(summary(comparison)))}.</p>"
    if comparison.ranking:
        ranks = _each("li", ranking_lines(comparison))
        yield f'<h2>Ranking on these tests</h2><ul id="ranking">{ranks}</ul>'
    if axioms := axiom_counts(comparison):
        yield "<h2>Axioms responsible</h2>" + _table(["Model", "Axiom", "At", "Tests"], axioms)
    if comparison.mismatches:
        rows = ((x.test, x.model, x.message, x.expected_at) for x in comparison.mismatches)
        yield "<h2>Expectations not met</h2>" + _table(["Test", "Model", "What", "At"], rows)


def _filters(comparison: Comparison) -> str:
    choices = {
        "all": "all tests",
        "differs": "differences",
        "verdict": "differences in verdict",
        "failed": "tests with no verdict",
        "unexpected": "expectations not met",
    }
    first = "differs" if any(line.differs for line in comparison.lines) else "all"
    options = "".join(
        f'<option value="{value}"{" selected" * (value == first)}>{label}</option>'
        for value, label in choices.items()
    )
    return (
        '<p id="filters"><label>Find <input id="find" type="search" '
        'placeholder="test, verdict or axiom"></label> '
        f'<label>Show <select id="show">{options}</select></label> '
        '<output id="count"></output></p>'
        "<p>A cell has the verdict, the number of final states, and the axioms that forbid states "
        "which another model allows. Choose a test to see why.</p>"
    )


class _Matrix:
    def __init__(self, comparison: Comparison, pictures: int) -> None:
        self._comparison, self._pictures = comparison, pictures
        self._unexpected = {(x.file, x.test) for x in comparison.mismatches}

    def body(self, line: Line) -> str:
        rows = line.rows.values()
        kinds = {
            "all": True,
            "differs": line.differs,
            "verdict": len({row.observation for row in rows if row.ok}) > 1,
            "failed": not all(row.ok for row in rows),
            "unexpected": (line.file, line.name) in self._unexpected,
        }
        cells = "".join(
            f'<td class="{row.observation.partition(" ")[0].lower() or "failed"}">'
            f"{_text(result_text(row))} {_each('b', line.axioms(model))}</td>"
            for model, row in line.rows.items()
        )
        return (
            f'<tbody class="{" ".join(kind for kind, holds in kinds.items() if holds)}">'
            f'<tr><th><button aria-expanded="false">{_text(line.name)}</button></th>{cells}</tr>'
            f'<tr hidden><td colspan="{len(rows) + 1}">{"".join(self._details(line))}</td></tr>'
            "</tbody>"
        )

    def _details(self, line: Line) -> Iterator[str]:
        yield f"<p>{_text(line.file)}</p>"
        yield _each("pre", dict.fromkeys(row.message for row in line.rows.values() if row.message))
        if not line.differs:
            return
        source = next(iter(line.tests.values())).span.source.text
        yield f"<details><summary>The test</summary>{_each('pre', [source])}</details>"
        for model in line.rows:
            for difference in (x for x in line.differences if x.forbidden_by == model):
                by = f", by {difference.axiom} ({short_place(difference.axiom_at)})"
                heading = f"{model} forbids what {difference.allowed_by} allows"
                yield _each("h3", [heading + by * bool(difference.axiom)])
                states = [*difference.states[:_STATES_LISTED]]
                if more := len(difference.states) - len(states):
                    states.append(f"and {more} more")
                yield _each("pre", ["\n".join(states)])
            for state in _questions(line, model):
                yield self._explained(line, model, state)

    def _explained(self, line: Line, model: str, state: str | None) -> str:
        comparison = self._comparison
        try:
            found = explain(
                line.tests[model], comparison.models[model], comparison.settings, state=state
            )
        except RelmodelError as error:
            return _each("pre", [f"No explanation under {model}:\n{error}"])
        picture = ""
        if self._pictures > 0:
            self._pictures -= 1
            # Without Graphviz the words will do.
            with suppress(UnsupportedError):
                data = _base64(explanation_svg(found).encode())
                picture = f'<img alt="The execution" src="data:image/svg+xml;base64,{data}">'
        return f'<div class="why">{_each("pre", [explanation_text(found)])}{picture}</div>'


def _questions(line: Line, model: str) -> list[str | None]:
    """Return a state to explain for each responsible axiom, or None for the test's condition."""
    row = line.rows[model]
    states: dict[str, str | None] = {}
    for difference in line.differences:
        if difference.forbidden_by == model:
            if (difference.verdicts_differ and "Never" in row.observation) or not row.exhaustive:
                states[difference.axiom] = None
            else:
                states.setdefault(difference.axiom, difference.states[0])
    raises_more = any(x.ok and set(row.flags) - set(x.flags) for x in line.rows.values())
    return list(dict.fromkeys([*states.values(), *[None] * raises_more]))
