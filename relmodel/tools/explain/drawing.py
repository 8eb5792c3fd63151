"""The layout of a picture: threads as columns inside their scopes.

Graphviz's own layouts do not keep threads in line, so nodes, boxes and edges are placed here.
"""

from __future__ import annotations

import html
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from relmodel.base.errors import printable
from relmodel.program.architecture import Architecture
from relmodel.tools.explain.explanation import Thread
from relmodel.tools.explain.geometry import CELL, Point, cells, cells_along, straight
from relmodel.tools.explain.graph_edges import HIGHLIGHT, Arrow, Picture, arrows_of

_PLAIN = "#9aa0a6"
_SCOPE_FILLS = ("#f3f6fb", "#e6edf8", "#d9e4f4")

#: A character and a line of an event, in 11-point Courier, and a character of an edge's label.
_CHARACTER, _LINE, _LABEL_CHARACTER = 6.7, 12, 5.4
#: Between events there is room for the labels of edges.
_ROW_GAP, _COLUMN_GAP = 46, 120
#: Inside a box: the margin, and the height of its heading.
_PADDING, _HEADING = 12, 20
_ARROW_HEAD = 10
#: In characters and lines. Longer text would widen every column, or the whole picture.
_LONGEST_LABEL, _LONGEST_TITLE, _INSTRUCTION_WIDTH, _INSTRUCTION_LINES = 44, 100, 40, 3
#: How far along its edge a label may be, best first. Edges that cross mostly do so in the middle.
_SHARES = (0.3, 0.4, 0.2, 0.5, 0.6, 0.7, 0.8)


def drawn(
    heading: str, title: str, picture: Picture | None, architecture: Architecture
) -> list[str]:
    """Return the statements of a graph. With no picture it has only the heading and the title."""
    lines = [f"<b>{_escaped(heading, _LONGEST_TITLE)}</b>"]
    lines += (_escaped(line, _LONGEST_TITLE) for line in title.split("\n"))
    return [
        'graph [layout=nop2, splines=true, fontname="Helvetica", fontsize=13, pad=0.15]',
        'node [shape=box, style="rounded,filled", fillcolor=white, fontname=Courier, fontsize=11]',
        'edge [fontname="Helvetica", fontsize=11]',
        *(_Drawing(picture, architecture).statements(lines) if picture else [_title(lines, 0j)]),
    ]


def _escaped(text: str, longest: int = _LONGEST_LABEL) -> str:
    # Graphviz expands \N and its like even in HTML labels.
    return html.escape(_shortened(text, longest), quote=False).replace("\\", "\\\\") or " "


def _shortened(text: str, longest: int = _LONGEST_LABEL) -> str:
    text = printable(text)
    return text if len(text) <= longest else text[: longest - 3] + "..."


def _xy(point: Point) -> str:
    return f"{point.real:.1f},{-point.imag:.1f}"


def _title(lines: Sequence[str], centre: Point) -> str:
    style = 'shape=plaintext, style="", fontname="Helvetica", fontsize=13'
    return f'title [{style}, pos="{_xy(centre)}", label=<{"<br/>".join(lines)}>]'


class _Column(NamedTuple):
    name: str
    scopes: tuple[str, ...]
    events: list[int]


def _scopes(thread: Thread, architecture: Architecture) -> tuple[str, ...]:
    """Label a thread's scopes, without the one that has only one instance: the whole system."""
    # A scope that the architecture lacks is a bell's tag, such as `'group`.
    known = architecture.own_names
    return tuple(
        (known[name].instance if name in known else name.lstrip("'")) + f" {instance}"
        for name, instance in thread.scopes
        if instance
    )


class _Drawing:
    def __init__(self, picture: Picture, architecture: Architecture) -> None:
        self._execution = execution = picture.execution
        self._arrows = arrows_of(picture)
        self._marked = {x for arrow in self._arrows if arrow.colour == HIGHLIGHT for x in arrow[:2]}
        self._marked.update(picture.violation.member if picture.violation else ())
        wanted = self._marked.union(*(arrow[:2] for arrow in self._arrows))
        members: dict[int | None, list[int]] = {}
        for number, event in enumerate(execution.events):
            if number in wanted or not (event.minor or event.thread is None):
                members.setdefault(event.thread, []).append(number)
        columns = [
            _Column(x.name, _scopes(x, architecture), members.get(i, []))
            for i, x in enumerate(execution.threads)
        ]
        self._columns = [_Column("initial", (), members[None])] if None in members else []
        self._columns += _by_scope(columns, 0)
        self._places = {
            x: (i, j) for i, c in enumerate(self._columns) for j, x in enumerate(c.events)
        }
        self._depth = max((len(column.scopes) for column in self._columns), default=0)
        self._rows = max((len(column.events) for column in self._columns), default=0)
        longest = max((len(line) for x in self._places for line in self._lines(x)), default=0)
        self._width = max(longest, 12) * _CHARACTER + 2 * _PADDING
        self._height = 16 + _LINE * max((len(self._lines(x)) for x in self._places), default=2)
        self._row = self._height + _ROW_GAP
        self._pitch = self._width + _COLUMN_GAP + 2 * _PADDING * self._depth
        self._lanes: Counter[object] = Counter()

    def _lines(self, number: int) -> list[str]:
        event, shown = self._execution.events[number], self._execution.shown
        marks = "".join(f" [{name}]" for name, pairs in shown.items() if (number, number) in pairs)
        first = event.action if event.thread is None else f"{event.name}: {event.action}"
        instruction = textwrap.wrap(
            printable(event.instruction) or "initial value",
            _INSTRUCTION_WIDTH,
            max_lines=_INSTRUCTION_LINES,
            placeholder=" ...",
            break_on_hyphens=False,
        )
        return [_shortened(first + marks), *instruction]

    def _centre(self, event: int) -> Point:
        column, row = self._places[event]
        return complex(column * self._pitch, row * self._row)

    def statements(self, title: Sequence[str]) -> Iterator[str]:
        top = self._height / 2 + (self._depth + 1) * (_HEADING + 4) + 9 * len(title) + _PADDING
        yield _title(title, complex((len(self._columns) - 1) * self._pitch / 2, -top))
        yield from self._boxes(list(enumerate(self._columns)), 0)
        order = () if "po" in self._execution.shown else self._program_order()
        routes = [(arrow, *self._route(arrow)) for arrow in (*order, *self._arrows)]
        taken = {cell for _, curve, _ in routes for cell in cells_along(curve)}
        size = complex(self._width, self._height)
        taken.update(cell for x in self._places for cell in cells(self._centre(x), size))
        for arrow, curve, spots in routes:
            size = complex(2 * _half_width(arrow.label), _LINE)
            crowding = [len(cells(spot, size) & taken) for spot in spots]
            spot = spots[crowding.index(min(crowding))]
            if arrow.label:
                taken |= cells(spot, size)
            yield _edge(arrow, curve, spot)

    def _program_order(self) -> Iterator[Arrow]:
        events = self._execution.events
        red = {arrow[:2] for arrow in self._arrows if arrow.colour == HIGHLIGHT}
        for column in self._columns:
            for a, b in pairwise(column.events):
                if events[a].step < events[b].step and (a, b) not in red:
                    yield Arrow(a, b, "", _PLAIN)

    def _boxes(self, columns: Sequence[tuple[int, _Column]], level: int) -> Iterator[str]:
        """Draw a box round each run of columns that share the scope at a level."""
        for scope, run in groupby(columns, lambda x: x[1].scopes[level : level + 1]):
            members = list(run)
            if scope:
                fill = _SCOPE_FILLS[level % len(_SCOPE_FILLS)]
                yield self._box(members[0][0], members[-1][0], level, scope[0], fill)
                yield from (f"  {line}" for line in self._boxes(members, level + 1))
                yield "}"
                continue
            for number, column in members:
                yield self._box(number, number, self._depth, column.name, "#fafafa")
                # Graphviz leaves out a box that has no node.
                centre = _xy(complex(number * self._pitch, 0))
                blank = f'  idle{number} [style=invis, label="", pos="{centre}"]'
                yield from [f"  {self._node(x)}" for x in column.events] or [blank]
                yield "}"

    def _box(self, first: int, last: int, level: int, label: str, fill: str) -> str:
        out = self._depth - level + 1
        margin = complex(self._width / 2, self._height / 2) + out * _PADDING * (1 + 1j)
        start = first * self._pitch - margin - 1j * out * (_HEADING + 4 - _PADDING)
        end = complex(last * self._pitch, (max(self._rows, 1) - 1) * self._row) + margin
        corners = _xy(complex(start.real, end.imag)), _xy(complex(end.real, start.imag))
        middle = complex((start.real + end.real) / 2, start.imag + _HEADING / 2 + 2)
        return (
            f'subgraph cluster_{first}_{level} {{ graph [bb="{",".join(corners)}", '
            f'lp="{_xy(middle)}", label=<{_escaped(label)}>, fontsize=12, style="rounded,filled", '
            f'fillcolor="{fill}", color="#b8c2d0"]'
        )

    def _node(self, number: int) -> str:
        first, *rest = map(_escaped, self._lines(number))
        colour = (
            f'color="{HIGHLIGHT}", penwidth=1.6' if number in self._marked else 'color="#5f6368"'
        )
        return (
            f'e{number} [pos="{_xy(self._centre(number))}", width={self._width / 72:.3f}, '
            f"height={self._height / 72:.3f}, fixedsize=true, {colour}, "
            f"label=<<b>{first}</b><br/>{'<br/>'.join(rest)}>]"
        )

    def _lane(self, *key: object) -> int:
        """Count the edges that take the same way, so that each can keep clear of the others."""
        self._lanes[key] += 1
        return self._lanes[key] - 1

    def _route(self, arrow: Arrow) -> tuple[list[Point], list[Point]]:
        """Return the control points of an edge's curve, and places for its label, best first."""
        half_label = _half_width(arrow.label) + 1.4 * CELL
        (column, row), (to_column, to_row) = self._places[arrow.source], self._places[arrow.target]
        start, end = self._centre(arrow.source), self._centre(arrow.target)
        if column == to_column and to_row == row + 1 and not self._lane("down", arrow.source):
            start, end = start + 0.5j * self._height, end - 0.5j * self._height
            return straight(start, end), [(start + end) / 2 + x for x in (half_label, -half_label)]
        if column == to_column:
            # The outer side of an outer column has no other edges.
            side = 1 if column and column == len(self._columns) - 1 else -1
            lane = self._lane("beside", column)
            out = side * self._width / 2
            bulge = side * (46 + 18 * (lane % 4))
            start, end = start + out, end + out
            if row == to_row:
                start, end = start - 8j, end + 8j
            beside = start + 0.75 * bulge + side * half_label
            spots = [beside + (end - start) * share for share in (0.5, *_SHARES)]
            return [start, start + bulge, end + bulge, end], spots
        way = 1 if to_column > column else -1
        lane = self._lane("across", arrow.source, arrow.target)
        # Edges to the right keep above those to the left.
        shift = -1j * way * (5 + 6 * (lane % 3))
        start, end = start + way * self._width / 2 + shift, end - way * self._width / 2 + shift
        if abs(to_column - column) == 1:
            return straight(start, end), _alongside(start, end, half_label)
        # A longer edge runs between two rows, where there are no nodes.
        gap = row - 0.5 if to_row < row < self._rows - 1 else row + 0.5
        y = gap * self._row + (12, -12, 19, -19)[self._lane("between", gap) % 4]
        turn = way * _COLUMN_GAP * 0.8
        first, last = complex(start.real + turn, y), complex(end.real - turn, y)
        leaving = [start, start + turn / 2, first - turn / 2]
        arriving = [last + turn / 2, end - turn / 2, end]
        return [*leaving, *straight(first, last), *arriving], _alongside(first, last, half_label)


def _edge(arrow: Arrow, curve: Sequence[Point], label: Point) -> str:
    style = f'color="{arrow.colour}", fontcolor="{arrow.colour}"'
    if arrow.colour == HIGHLIGHT:
        style += ", penwidth=2.2"
    *before, tip = curve
    neck = tip - (tip - before[-1]) / abs(tip - before[-1]) * _ARROW_HEAD
    style += f', pos="e,{_xy(tip)} {" ".join(map(_xy, [*before, neck]))}"'
    if arrow.label:
        style += f', label=<{_escaped(arrow.label)}>, lp="{_xy(label)}"'
    return f"e{arrow.source} -> e{arrow.target} [{style}]"


def _half_width(label: str) -> float:
    return len(_shortened(label)) * _LABEL_CHARACTER / 2


def _by_scope(columns: Sequence[_Column], level: int) -> list[_Column]:
    """Bring together the threads of each scope, and otherwise keep their order."""
    groups: dict[object, list[_Column]] = {}
    for column in columns:
        groups.setdefault(column.scopes[level : level + 1] or column.name, []).append(column)
    ordered = []
    for group in groups.values():
        ordered += _by_scope(group, level + 1) if len(group) > 1 else group
    return ordered


def _alongside(start: Point, end: Point, half_label: float) -> list[Point]:
    """Return places for a label on both sides of a straight line."""
    normal = (end - start) / abs(end - start) * -1j
    offset = normal * (abs(normal.imag) * (_LINE / 2 + CELL) + abs(normal.real) * half_label)
    return [start + (end - start) * share + x for share in _SHARES for x in (offset, -offset)]
