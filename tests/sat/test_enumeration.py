"""Propagation and the solver against trying every assignment."""

import random
from itertools import product

import numpy as np
import pytest

from relmodel.base.limits import NO_DEADLINE
from relmodel.query.bits import to_columns, to_rows, unpacked
from relmodel.sat.branching import Tree
from relmodel.sat.circuit import Circuit
from relmodel.sat.propagation import implied
from relmodel.sat.solver import Lister


def formula(seed):
    """Return clauses over random gates, their inputs, and all their solutions."""
    rng, circuit = random.Random(seed), Circuit()
    inputs = circuit.fresh(9).tolist()
    rows = np.array(list(product([False, True], repeat=len(inputs))))
    truth = dict(zip(inputs, rows.T, strict=True))
    truth |= {-x: ~column for x, column in truth.items()}
    for a, b in (rng.sample(sorted(truth), 2) for _ in range(30)):
        gate = circuit.and_(a, b)
        truth[gate], truth[-gate] = truth[a] & truth[b], ~(truth[a] & truth[b])
    clauses = [rng.sample(sorted(truth), rng.randint(2, 7)) for _ in range(rng.randint(3, 25))]
    meets = np.all([np.any([truth[x] for x in clause], axis=0) for clause in clauses], axis=0)
    return circuit.with_gates(clauses), inputs, sorted(map(tuple, rows[meets].tolist()))


def listed(tables):
    return sorted(tuple(column) for table in tables for column in table.T.tolist())


@pytest.mark.parametrize("seed", range(30))
def test_each_way_finds_each_solution_once(seed):
    clauses, inputs, expected = formula(seed)
    assert listed(Lister(clauses, inputs, NO_DEADLINE).tables(50)) == expected
    tree = Tree(clauses, clauses, inputs, NO_DEADLINE)
    assert listed(tree.solutions(tree.order([5, 2]), 50, (0, 1))) == expected


@pytest.mark.parametrize("seed", range(30))
def test_bounds_hold_in_every_solution(seed):
    clauses, inputs, expected = formula(seed)
    known = implied(clauses, inputs)
    assert known is not None or not expected
    for solution in expected:
        assert all(x in (0, 1 if value else -1) for x, value in zip(known, solution, strict=True))


def test_a_table_of_bits_is_turned_on_its_side():
    rows = np.random.default_rng(0).integers(0, 1 << 63, (70, 3)).astype(np.uint64)
    columns = to_columns(rows)
    assert (unpacked(columns.T, 70) == unpacked(rows, 192).T).all()
    assert (to_rows(columns)[:70] == rows).all()
