"""The edges of an expression in each candidate."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from relmodel.algebra.simplify import simplify
from relmodel.base.errors import UnsupportedError
from relmodel.base.limits import budget
from relmodel.base.source import Source
from relmodel.engine.batch import Evaluation
from relmodel.query.bits import unpacked, words_for
from relmodel.query.relation import Array, Relation
from relmodel.tools.executions.frames import afford, joined, test_column
from relmodel.tools.executions.pieces import Piece
from relmodel.tools.executions.scope import Scope, is_decided

#: A row, and the copies that are made of it on its way into the frame.
BYTES_PER_ROW = 96
#: What one word on every pair of events may come to, over all the terms of a large expression.
_BYTES_PER_CELL = 2048


def relation_frame(pieces: Sequence[Piece], scope: Scope, expression: Source) -> pl.DataFrame:
    pieces = [piece for piece in pieces if len(piece)]
    found: dict[Piece, tuple[Array, Array, Array]] = {}
    rows = 0
    for piece, edges, start in _evaluated(pieces, scope, expression):
        if edges.notes is None:
            holds = np.broadcast_to(True, (len(edges), len(piece)))
        else:
            holds = unpacked(edges.notes, piece.candidates.count)[:, piece.places]
        rows += int(np.count_nonzero(holds))
        afford(rows * BYTES_PER_ROW, f"the rows of '{expression.text}'")
        candidate, edge = holds.T.nonzero()
        shift = piece.first_event - start
        found[piece] = piece.ids[candidate], edges.src[edge] + shift, edges.dst[edge] + shift
    parts = [found[piece] for piece in pieces]
    columns = [test_column(pieces, [len(part[0]) for part in parts])]
    for i, name in enumerate(("candidate", "src", "dst")):
        columns.append(pl.Series(name, joined(part[i] for part in parts)))
    return pl.DataFrame(columns)


def _evaluated(
    pieces: Sequence[Piece], scope: Scope, expression: Source
) -> Iterator[tuple[Piece, Relation, int]]:
    """Yield each piece with its edges, and the number that its first event has in them."""
    for shown, alike in scope.terms(pieces):
        term, plan = simplify(shown[expression.text]), alike[0].plan
        if not is_decided(term, plan):
            raise UnsupportedError(
                "this rests on a choice, such as co, that no check of the model uses, "
                "so the candidates leave it open",
                expression.at(0),
            )
        for some in _affordable(alike):
            evaluation = Evaluation.apart(plan.choices, [piece.candidates for piece in some])
            edges, starts = evaluation.value(term), evaluation.table.starts
            bounds = pairwise([*edges.src.searchsorted(starts).tolist(), len(edges)])
            for piece, start, (first, end) in zip(some, starts, bounds, strict=True):
                yield piece, edges.take(np.arange(first, end)), start


def _affordable(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Group pieces for one query each, in which all are as wide as the widest."""
    group: list[Piece] = []
    pairs = 0
    for piece in sorted(pieces, key=lambda piece: piece.candidates.count):
        own = len(piece.skeleton.events) ** 2
        cells = (pairs + own) * words_for(piece.candidates.count)
        if group and cells * _BYTES_PER_CELL > budget().memory:
            yield group
            group, pairs = [], 0
        group.append(piece)
        pairs += own
    yield group
