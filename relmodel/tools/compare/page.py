"""A comparison as one HTML page that needs no other file.

The tests are data in the page, and its script makes rows of those that the reader scrolls to.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from itertools import zip_longest
from typing import NamedTuple

from relmodel import __version__
from relmodel.base.errors import RelmodelError, UnsupportedError
from relmodel.base.memos import one_run
from relmodel.base.templates import environment, visible
from relmodel.tools.compare import report
from relmodel.tools.compare.comparison import Comparison, Line
from relmodel.tools.explain.findings import explain
from relmodel.tools.explain.graph import explanation_svg
from relmodel.tools.explain.report import explanation_text

#: Each picture costs a run of Graphviz, and a dozen kilobytes.
PICTURES = 100
#: An explanation with its picture takes about as long as this many results of a comparison.
_RESULTS_PER_EXPLANATION = 200
#: These take under a second, however small the comparison.
_LEAST_EXPLANATIONS = 20
#: A test may differ in thousands of states, which would be most of the page.
_STATES_LISTED = 12

_Record = dict[str, object]


class _Question(NamedTuple):
    #: The line's place in the comparison.
    number: int
    model: str
    #: None stands for the test's condition.
    state: str | None


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


@one_run()
def comparison_html(
    comparison: Comparison,
    pictures: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    *,
    explanations: int | None = None,
) -> str:
    """Every difference has its states and its axiom. Some also get the words of `explain`, by
    default as many as take about as long as the comparison, or as `pictures` asks to be drawn.
    """
    if explanations is None:
        affordable = len(comparison.rows) // _RESULTS_PER_EXPLANATION
        explanations = max(_LEAST_EXPLANATIONS, affordable, pictures or 0)
    pictures = PICTURES if pictures is None else pictures
    questions = _questions(comparison)
    answers: dict[tuple[int, str], list[_Record]] = {}
    chosen = questions[:explanations]
    for done, question in enumerate(chosen):
        answer = _explained(comparison, question, is_drawn=done < pictures)
        answers.setdefault((question.number, question.model), []).append(answer)
        if progress:
            progress(done + 1, len(chosen))
    style, script = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    pages = environment(__package__)
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return pages.get_template("page.html").render(
        comparison=comparison,
        summary=report.summary(comparison),
        ranking=report.ranking_lines(comparison),
        axioms=report.axiom_counts(comparison),
        tests=list(_tests(comparison, answers)),
        explained=len(chosen),
        questions=len(questions),
        style=style,
        script=script,
        digest=_base64(hashlib.sha256(script.encode()).digest()),
        version=__version__,
    )


def _tests(
    comparison: Comparison, answers: dict[tuple[int, str], list[_Record]]
) -> Iterator[_Record]:
    notes: dict[tuple[str, str], list[tuple[str, _Record]]] = {}
    for x in comparison.mismatches:
        note = _section(f"{x.model} does not meet {x.expected_at}", [x.message])
        notes.setdefault((x.file, x.test), []).append(("unexpected", note))
    for y in comparison.unseen:
        note = _section(f"{y.model} allows what the hardware never showed", y.states)
        notes.setdefault((y.file, y.test), []).append(("unseen", note))
    for number, line in enumerate(comparison.lines):
        rows, own = line.rows.values(), notes.get((line.file, line.name), [])
        kinds = {
            "differs": line.differs,
            "verdict": len({row.observation for row in rows if row.ok}) > 1,
            "failed": not all(row.ok for row in rows),
            "explained": any((number, model) in answers for model in line.rows),
        }
        messages = dict.fromkeys(row.message for row in rows if row.message)
        sections = [*(_section("", [x]) for x in messages), *(note for _, note in own)]
        for model in line.rows:
            sections += [*_forbidden(line, model), *answers.get((number, model), ())]
        test = next(iter(line.tests.values()), None)
        yield {
            "name": visible(line.name),
            "file": visible(line.file),
            "kinds": [*(kind for kind in kinds if kinds[kind]), *(kind for kind, _ in own)],
            "cells": [_cell(line, model) for model in line.rows],
            "source": visible(test.span.source.text) if test and (line.differs or own) else "",
            "sections": sections,
        }


def _cell(line: Line, model: str) -> list[str]:
    """Return a cell's colour, its text, and the axioms."""
    row = line.rows[model]
    colour = row.observation.partition(" ")[0].lower() or "failed"
    return [colour, *map(visible, (report.result_text(row), *line.axioms(model)))]


def _section(heading: str, lines: Sequence[str]) -> _Record:
    listed = list(lines[:_STATES_LISTED])
    if more := len(lines) - len(listed):
        listed.append(f"and {more} more")
    return {"heading": visible(heading), "text": visible("\n".join(listed))}


def _forbidden(line: Line, model: str) -> Iterator[_Record]:
    """The models that allow the same states share a section."""
    allowing: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for x in line.differences:
        if x.forbidden_by == model:
            allowing.setdefault((x.axiom, x.axiom_at, x.states), []).append(x.allowed_by)
    for (axiom, place, states), others in allowing.items():
        verb = "allows" if len(others) == 1 else "allow"
        heading = f"{model} forbids what {', '.join(others)} {verb}"
        if axiom:
            heading += f", by {axiom} ({report.short_place(place)})"
        yield _section(heading, states)


def _explained(comparison: Comparison, question: _Question, *, is_drawn: bool) -> _Record:
    number, model, state = question
    test = comparison.lines[number].tests[model]
    try:
        found = explain(test, comparison.models[model], comparison.settings, state=state)
    except RelmodelError as error:
        return _section(f"No explanation under {model}", [str(error)])
    record: _Record = {"why": visible(explanation_text(found))}
    if is_drawn:
        # Without Graphviz the words will do.
        with suppress(UnsupportedError):
            record["picture"] = _base64(explanation_svg(found).encode())
    return record


def _questions(comparison: Comparison) -> list[_Question]:
    """Return all that there is to explain. Each axiom of each model has its turn."""
    by_axiom: dict[tuple[str, str | None], list[_Question]] = {}
    for number, line in enumerate(comparison.lines):
        for model in line.rows if line.differs else ():
            for axiom, state in _states(line, model).items():
                by_axiom.setdefault((model, axiom), []).append(_Question(number, model, state))
    turns = zip_longest(*by_axiom.values())
    return list(dict.fromkeys(question for turn in turns for question in turn if question))


def _states(line: Line, model: str) -> dict[str | None, str | None]:
    """Return a state to explain for each responsible axiom, and under None one for the flags."""
    row = line.rows[model]
    states: dict[str | None, str | None] = {}
    for difference in line.differences:
        if difference.forbidden_by == model:
            if (difference.verdicts_differ and "Never" in row.observation) or not row.exhaustive:
                states[difference.axiom] = None
            else:
                states.setdefault(difference.axiom, difference.states[0])
    if any(x.ok and set(row.flags) - set(x.flags) for x in line.rows.values()):
        states[None] = None
    return states
