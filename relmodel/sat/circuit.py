"""Notes as literals: the evaluator's ANDs and ORs become gates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from relmodel.base.limits import NO_DEADLINE, Deadline
from relmodel.query.relation import (
    NO_EDGES,
    Array,
    Relation,
    distinct,
    edge_keys,
    notes_of,
    ranges,
    renumber,
    run_starts,
)

TRUE, FALSE = 1, -1
Clause = list[int]
#: What a gate takes as a row, with the copies that sort and saturate it.
BYTES_PER_UNSENT_GATE = 160
#: What it takes with its clauses, here and in the solver.
BYTES_PER_GATE = BYTES_PER_UNSENT_GATE + 240


def by_length(clauses: Sequence[Clause]) -> Iterator[Array]:
    """Yield a table of the clauses of each length."""
    lengths = np.fromiter(map(len, clauses), np.int64, len(clauses))
    flat, starts = np.fromiter(chain.from_iterable(clauses), np.int64), lengths.cumsum() - lengths
    for length in distinct(lengths).tolist():
        yield flat[starts[lengths == length, None] + np.arange(length)]


class TooLargeError(Exception):
    """The circuit would pass its budget."""


class Circuit:
    """Each gate is an OR of ANDs of two literals, kept as one (gate, a, b) row for each AND."""

    def __init__(self, deadline: Deadline = NO_DEADLINE) -> None:
        self.deadline = deadline
        self.variables = TRUE
        self.size = 0
        self.budget = float("inf")
        self._blocks: list[Array] = []
        self._rows: list[tuple[int, int, int]] = []
        self._conjunctions: dict[tuple[int, int], int] = {}
        self._indexed: tuple[Array, Array, Array] | None = None

    @classmethod
    def of(cls, table: Array, variables: int) -> Circuit:
        circuit = cls()
        circuit.variables, circuit._blocks = variables, [table]
        return circuit

    def fresh(self, count: int) -> Array:
        self.variables += count
        return np.arange(self.variables - count + 1, self.variables + 1)

    def and_(self, a: int, b: int) -> int:
        if FALSE in (a, b) or a == -b:
            return FALSE
        if TRUE in (a, b) or a == b:
            return b if a == TRUE else a
        key = (a, b) if a < b else (b, a)
        if key not in self._conjunctions:
            self.variables += 1
            self._conjunctions[key] = self.variables
            self._rows.append((self.variables, a, b))
        return self._conjunctions[key]

    def or_(self, a: int, b: int) -> int:
        return -self.and_(-a, -b)

    def any(self, literals: Clause) -> int:
        one_group = np.zeros(len(literals), np.int64)
        (literal,) = self.gates(1, one_group, np.array(literals), self.true(len(literals)))
        return int(literal)

    def define(self, variable: int, literal: int) -> None:
        """Give a fresh variable its meaning, which may rest on the variable itself."""
        self._rows.append((variable, literal, TRUE))

    def define_rows(self, gates: Array, a: Array, b: Array) -> None:
        self.deadline.check()
        self.size += len(gates)
        if self.size > self.budget:
            raise TooLargeError
        self._blocks.append(np.stack([gates, a, b], axis=1))

    def gates(self, count: int, groups: Array, a: Array, b: Array) -> Array:
        """Return a literal for each of `count` groups: the OR of its rows' a AND b."""
        live = (a != FALSE) & (b != FALSE) & (a != -b)
        groups, a, b = groups[live], a[live], b[live]
        a, b = np.where(a == TRUE, b, a), np.where((a == TRUE) | (a == b), TRUE, b)
        result = np.full(count, FALSE)
        result[groups] = a
        needed = np.bincount(groups, minlength=count) > 1
        needed[groups[b != TRUE]] = True
        certain = groups[a == TRUE]
        result[certain], needed[certain] = TRUE, False
        if total := int(needed.sum()):
            result[needed] = self.fresh(total)
            rows = needed[groups]
            self.define_rows(result[groups[rows]], a[rows], b[rows])
        return result

    def true(self, count: int) -> Array:
        return np.full(count, TRUE)

    def both(self, a: Array, b: Array) -> Array:
        return self.gates(len(a), np.arange(len(a)), a, b)

    def negate(self, a: Array) -> Array:
        return -a

    def possible(self, a: Array) -> Array:
        return a != FALSE  # type: ignore[no-any-return]

    def any_of(self, starts: Array, *factors: tuple[Array, Array]) -> Array:
        a, *rest = (notes[rows] for notes, rows in factors)
        groups = np.arange(len(starts)).repeat(np.diff(starts, append=len(a)))
        return self.gates(len(starts), groups, a, rest[0] if rest else self.true(len(a)))

    def _product(self, direct: Array, left: Array, right: Array) -> Array:
        """Return direct[j] OR any(left[m] AND right[m, j]), for each j."""
        used = (left != FALSE).nonzero()[0]
        # A path that needs what the direct edge does adds nothing. With guards, most do.
        rows = right[used]
        needed = (
            (rows != FALSE) & (direct != TRUE) & (rows != direct) & (left[used, None] != direct)
        )
        m, j = needed.nonzero()
        if not len(m):
            return direct
        groups = np.concatenate([np.arange(len(direct)), j])
        a = np.concatenate([direct, left[used[m]]])
        b = np.concatenate([self.true(len(direct)), rows[m, j]])
        return self.gates(len(direct), groups, a, b)

    def _eliminate(self, relation: Relation) -> tuple[Array, Array]:
        """Return events, and literals for the paths whose inner events come before both ends.

        This is Gaussian elimination: it needs a gate for each pair, not for each triple.
        """
        events, place = renumber(np.concatenate([relation.src, relation.dst]))
        src, dst, size = place[relation.src], place[relation.dst], len(events)
        fill = np.bincount(src, minlength=size) * np.bincount(dst, minlength=size)
        order = fill.argsort(kind="stable")
        rank = order.argsort()
        paths = np.full((size, size), FALSE)
        paths[rank[src], rank[dst]] = notes_of(relation, self)
        for k in range(1, size):
            paths[k, k:] = self._product(paths[k, k:], paths[k, :k], paths[:k, k:])
            below = slice(k + 1, None)
            paths[below, k] = self._product(paths[below, k], paths[:k, k], paths[below, :k].T)
        return events[order], paths

    def closure(self, relation: Relation) -> Relation:
        events, paths = self._eliminate(relation)
        # Back substitution: k reaches j through the first later event on the way, and j reaches
        # k through the last. A path between later events is already whole.
        for k in range(len(events) - 2, -1, -1):
            later = slice(k + 1, None)
            row = self._product(paths[k, later], paths[k, later], paths[later, later])
            column = self._product(paths[later, k], paths[later, k], paths[later, later].T)
            loop = paths[k, k : k + 1]
            loop[:] = self._product(loop, paths[k, later], column[:, None])
            paths[k, later], paths[later, k] = row, column
        i, j = (paths != FALSE).nonzero()
        edges = Relation(edge_keys(events[i], events[j]), paths[i, j])
        return edges.take(edges.keys.argsort())

    def on_cycles(self, relation: Relation) -> Relation:
        events, paths = self._eliminate(relation)
        loops = Relation(edge_keys(events, events), paths.diagonal())
        return loops.take(loops.keys.argsort())

    def fixpoint(
        self,
        size: int,
        step: Callable[[int, list[Relation]], Relation],
        monotone: bool,
        owners: Array,  # noqa: ARG002
    ) -> list[Relation]:
        """Give each possible edge a variable, defined by the bodies if they are monotone.

        That admits larger fixed points beside the least, and any value if they are not monotone:
        more solutions, never fewer. So a caller confirms each solution with words.
        """
        values = [NO_EDGES] * size
        while True:
            bodies, grew = [], False
            for i, old in enumerate(values):
                bodies.append(step(i, values))
                keys = distinct(np.concatenate([old.keys, bodies[i].keys]))
                if len(keys) > len(old):
                    values[i], grew = Relation(keys, self.fresh(len(keys))), True
            if not grew:
                break
        for value, body in zip(values, bodies, strict=True):
            if monotone and len(value):
                defined = np.full(len(value), FALSE)
                defined[value.find(body.keys)[1]] = notes_of(body, self)
                self.define_rows(notes_of(value, self), defined, self.true(len(value)))
        return values

    def _index(self) -> tuple[Array, Array, Array]:
        """Return all rows by gate, with each variable's first row and number of rows."""
        if self._indexed is None or self._rows or len(self._blocks) > 1:
            table = np.concatenate([*self._blocks, np.array(self._rows, np.int64).reshape(-1, 3)])
            table = table.take(table[:, 0].argsort(kind="stable"), 0)
            # The last entry stands for the variables that come later.
            counts = np.bincount(table[:, 0], minlength=self.variables + 2)
            self._blocks, self._rows = [table], []
            self._indexed = table, counts.cumsum() - counts, counts
        return self._indexed

    def _needed(self, frontier: Array, earlier: Array) -> tuple[Array, Array]:
        """Return all rows by gate, and mark the literals that some rest on, short of `earlier`."""
        table, firsts, counts = self._index()
        # Negative literals index from the end.
        needed = np.zeros(2 * self.variables + 1, np.bool_)
        needed[earlier] = True
        while len(frontier := frontier[~needed[frontier]]):
            needed[frontier] = True
            frontier = distinct(frontier[counts.take(np.abs(frontier), mode="clip") > 0])
            gates = np.abs(frontier)
            signs = np.sign(frontier).repeat(counts[gates])
            frontier = (table[ranges(firsts[gates], counts[gates]), 1:] * signs[:, None]).ravel()
        needed[earlier] = False
        return table, needed

    def table(self, roots: Array) -> Array:
        """Return the rows of the gates that some literals rest on, in the order of the gates."""
        table, needed = self._needed(roots, roots[:0])
        return table[needed[table[:, 0]] | needed[-table[:, 0]]]

    def with_gates(
        self, clauses: list[Clause], shown: Iterable[int] = (), sent: set[int] | None = None
    ) -> list[Clause]:
        """Add to clauses those of their gates, and those that make the `shown` literals exact."""
        both_ways = (x for literal in shown for x in (literal, -literal))
        return clauses + self.clauses({*chain.from_iterable(clauses), *both_ways}, sent)

    def clauses(self, roots: Iterable[int], sent: set[int] | None = None) -> list[Clause]:
        """Return the `definitions` of some literals as lists.

        `sent` keeps the literals whose clauses one solver already has, to leave those out.
        """
        wanted, earlier = (np.fromiter(x, np.int64) for x in (roots, sent or ()))
        tables, defined = self.definitions(wanted, earlier)
        if sent is not None:
            sent.update(defined.tolist())
        return [clause for table in tables for clause in table.tolist()]

    def definitions(self, roots: Array, earlier: Array) -> tuple[list[Array], Array]:
        """Return tables of clauses under which a root is true only if its gates make it so.

        Only the gates that the roots depend on get clauses, and only in the direction needed.
        Each clause starts with the gate that it defines. Also return the literals that this has
        dealt with. Those in `earlier` are left out.
        """
        table, needed = self._needed(roots, earlier)
        defined = needed.nonzero()[0]
        defined[defined > self.variables] -= len(needed)
        rows = table[needed[-table[:, 0]]] * (1, -1, -1)
        single = rows[:, 2] == FALSE
        tables = [np.array([[TRUE]]), rows[single, :2], rows[~single]]
        gates, reasons, b = table[needed[table[:, 0]]].T
        both = b != TRUE
        own = self.fresh(int(both.sum()))
        tables.append(np.stack([-own, reasons[both], -own, b[both]], axis=1).reshape(-1, 2))
        reasons[both], starts = own, run_starts(gates)
        lengths = np.diff(starts, append=len(gates))
        for length in distinct(lengths).tolist():
            firsts = starts[lengths == length, None]
            tables.append(np.hstack([-gates[firsts], reasons[firsts + np.arange(length)]]))
        return tables, defined
