"""An explanation as a Graphviz picture: threads as columns inside their scopes.

Graphviz's own layouts do not keep threads in line, so nodes and boxes are placed here.
"""

from __future__ import annotations

import html
import subprocess
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, product
from typing import NamedTuple

from relmodel import formats
from relmodel.base.errors import InputError, UnsupportedError, printable
from relmodel.program.architecture import Architecture
from relmodel.tools.explain.explanation import Explanation, Thread
from relmodel.tools.explain.graph_edges import HIGHLIGHT, Arrow, Picture, arrows_of, pictures

_PLAIN = "#9aa0a6"
_SCOPE_FILLS = ("#f3f6fb", "#e6edf8", "#d9e4f4")

# Lengths are in points, and y grows downwards until it is written out.
_CHARACTER, _LINE, _ROW_GAP, _COLUMN_GAP, _PADDING, _HEADING = 6.7, 12, 46, 120, 12, 20
_ARROW_HEAD, _LONGEST_LABEL, _LONGEST_TITLE = 10, 44, 100
_INSTRUCTION_WIDTH, _INSTRUCTION_LINES = 40, 3
#: Labels keep off the cells of a grid that are taken, by trying these places along their edges.
_CELL, _SHARES = 6, (0.3, 0.4, 0.2, 0.5, 0.6, 0.7, 0.8)
_SECONDS = 60

Point = complex


def explanation_dot(explanation: Explanation, index: int = 0) -> str:
    """Return one of the `pictures` in the DOT language; a bare title if there are none."""
    found = pictures(explanation)
    if not 0 <= index < max(1, len(found)):
        raise InputError(f"there is no picture {index + 1}: this explanation has {len(found)}")
    architecture = formats.architecture(explanation.architecture)
    heading = f"{explanation.test} under {explanation.model}"
    return picture_dot("explanation", heading, found[index] if found else None, architecture)


def picture_dot(
    identifier: str, heading: str, picture: Picture | None, architecture: Architecture
) -> str:
    title = picture.title if picture else "No candidate execution reaches the outcome"
    name = _escaped(heading, _LONGEST_TITLE)
    lines = [f"<b>{name}</b>", *(_escaped(line, _LONGEST_TITLE) for line in title.split("\n"))]
    statements = [
        'graph [layout=nop2, splines=true, fontname="Helvetica", fontsize=13, pad=0.15]',
        'node [shape=box, style="rounded,filled", fillcolor=white, fontname=Courier, fontsize=11]',
        'edge [fontname="Helvetica", fontsize=11]',
        *(_Drawing(picture, architecture).statements(lines) if picture else [_title(lines, 0j)]),
    ]
    return f"digraph {identifier} {{\n" + "".join(f"  {line}\n" for line in statements) + "}\n"


def explanation_svg(explanation: Explanation, index: int = 0) -> str:
    """Return a picture as an `<svg>` element, which is also a whole file. It needs Graphviz."""
    return rendered(explanation_dot(explanation, index))


def rendered(dot: str) -> str:
    """Return one graph as SVG."""
    source = dot.encode(errors="replace")
    try:
        done = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, timeout=_SECONDS)
    except FileNotFoundError:
        raise UnsupportedError("SVG needs Graphviz's 'dot' program; --dot works without") from None
    except subprocess.TimeoutExpired:
        raise UnsupportedError(f"Graphviz did not finish within {_SECONDS} s") from None
    _, opening, rest = done.stdout.decode(errors="replace").partition("<svg")
    if done.returncode or not opening:
        raise UnsupportedError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return opening + rest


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
        drawn = {arrow[:2] for arrow in self._arrows if arrow.colour == HIGHLIGHT}
        events, order = self._execution.events, []
        for column in () if "po" in self._execution.shown else self._columns:
            for a, b in zip(column.events, column.events[1:], strict=False):
                if events[a].step < events[b].step and (a, b) not in drawn:
                    order.append(Arrow(a, b, "", _PLAIN))
        routes = [(arrow, *self._route(arrow)) for arrow in (*order, *self._arrows)]
        taken = {cell for _, curve, _ in routes for cell in _cells_along(curve)}
        size = complex(self._width, self._height)
        taken.update(cell for x in self._places for cell in _cells(self._centre(x), size))
        for arrow, curve, spots in routes:
            size = complex(2 * _half_width(arrow.label), _LINE)
            crowding = [len(_cells(spot, size) & taken) for spot in spots]
            spot = spots[crowding.index(min(crowding))]
            taken |= _cells(spot, size) if arrow.label else set()
            yield _edge(arrow, curve, spot)

    def _boxes(self, columns: Sequence[tuple[int, _Column]], level: int) -> Iterator[str]:
        """Draw a box round each run of columns that share the scope at a level."""
        for scope, run in groupby(columns, lambda x: x[1].scopes[level : level + 1]):
            members = list(run)
            if scope:
                fill = _SCOPE_FILLS[level % len(_SCOPE_FILLS)]
                yield self._box(members[0][0], members[-1][0], level, scope[0], fill)
                yield from (f"  {line}" for line in self._boxes(members, level + 1))
                yield "}"
            for number, column in () if scope else members:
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
        half_label = _half_width(arrow.label) + 1.4 * _CELL
        (column, row), (to_column, to_row) = self._places[arrow.source], self._places[arrow.target]
        start, end = self._centre(arrow.source), self._centre(arrow.target)
        if column == to_column and to_row == row + 1 and not self._lane("down", arrow.source):
            start, end = start + 0.5j * self._height, end - 0.5j * self._height
            return _straight(start, end), [(start + end) / 2 + x for x in (half_label, -half_label)]
        if column == to_column:
            # The outer side of an outer column has no other edges.
            side = 1 if column and column == len(self._columns) - 1 else -1
            lane = self._lane("beside", column)
            out, spread = side * self._width / 2, 8j if to_row >= row else -8j
            bulge = side * (46 + 18 * (lane % 4))
            start, end = (
                start + out - spread * (row == to_row),
                end + out + spread * (row == to_row),
            )
            beside = start + 0.75 * bulge + side * half_label
            spots = [beside + (end - start) * share for share in (0.5, *_SHARES)]
            return [start, start + bulge, end + bulge, end], spots
        way = 1 if to_column > column else -1
        lane = self._lane("across", arrow.source, arrow.target)
        # Edges to the right keep above those to the left.
        shift = -1j * way * (5 + 6 * (lane % 3))
        start, end = start + way * self._width / 2 + shift, end - way * self._width / 2 + shift
        if abs(to_column - column) == 1:
            return _straight(start, end), _alongside(start, end, half_label)
        # A longer edge runs between two rows, where there are no nodes.
        gap = row - 0.5 if to_row < row < self._rows - 1 else row + 0.5
        y = gap * self._row + (12, -12, 19, -19)[self._lane("between", gap) % 4]
        turn = way * _COLUMN_GAP * 0.8
        first, last = complex(start.real + turn, y), complex(end.real - turn, y)
        leaving, arriving = (
            [start, start + turn / 2, first - turn / 2],
            [last + turn / 2, end - turn / 2, end],
        )
        return [*leaving, *_straight(first, last), *arriving], _alongside(first, last, half_label)


def _edge(arrow: Arrow, curve: Sequence[Point], label: Point) -> str:
    style = f'color="{arrow.colour}", fontcolor="{arrow.colour}"'
    style += ", penwidth=2.2" * (arrow.colour == HIGHLIGHT)
    *before, tip = curve
    neck = tip - (tip - before[-1]) / abs(tip - before[-1]) * _ARROW_HEAD
    style += f', pos="e,{_xy(tip)} {" ".join(map(_xy, [*before, neck]))}"'
    if arrow.label:
        style += f', label=<{_escaped(arrow.label)}>, lp="{_xy(label)}"'
    return f"e{arrow.source} -> e{arrow.target} [{style}]"


def _half_width(label: str) -> float:
    return len(_shortened(label)) * 2.7


def _alongside(start: Point, end: Point, half_label: float) -> list[Point]:
    """Return places for a label on both sides of a straight line."""
    normal = (end - start) / abs(end - start) * -1j
    offset = normal * (abs(normal.imag) * (_LINE / 2 + _CELL) + abs(normal.real) * half_label)
    return [start + (end - start) * share + x for share in _SHARES for x in (offset, -offset)]


def _cells(centre: Point, size: Point) -> set[tuple[int, int]]:
    """Return the cells of a grid that a rectangle touches."""
    low, high = (centre - size / 2) / _CELL, (centre + size / 2) / _CELL
    columns, rows = (
        range(round(low.real), round(high.real) + 1),
        range(round(low.imag), round(high.imag) + 1),
    )
    return set(product(columns, rows))


def _cells_along(curve: Sequence[Point]) -> Iterator[tuple[int, int]]:
    for i in range(0, len(curve) - 1, 3):
        a, b, c, d = curve[i : i + 4]
        count = int((abs(b - a) + abs(c - b) + abs(d - c)) / _CELL) + 1
        for t in (step / count for step in range(count + 1)):
            u = 1 - t
            yield from _cells(u**3 * a + 3 * u * u * t * b + 3 * u * t * t * c + t**3 * d, 0j)


def _straight(start: Point, end: Point) -> list[Point]:
    return [start + (end - start) * i / 3 for i in range(4)]


def _by_scope(columns: Sequence[_Column], level: int) -> list[_Column]:
    """Bring together the threads of each scope, and otherwise keep their order."""
    groups: dict[object, list[_Column]] = {}
    for column in columns:
        groups.setdefault(column.scopes[level : level + 1] or column.name, []).append(column)
    return [
        x
        for group in groups.values()
        for x in (_by_scope(group, level + 1) if group[1:] else group)
    ]
