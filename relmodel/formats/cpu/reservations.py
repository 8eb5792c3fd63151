"""Loads that reserve an address, and stores that succeed only at the reserved one."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from relmodel.formats.litmus.registers import depending_on
from relmodel.program.expressions import Expr, Reg, op
from relmodel.program.instructions import Assign, Assume, Either, Emit, Operation, load

RESERVATION = Reg("ResAddr")


def reserve(address: Expr) -> Assign:
    return Assign(RESERVATION.name, address)


def sized(address: Expr, size: int) -> Expr:
    """Return what to reserve where the size matters too. No variable reaches so far."""
    return op("+", address, size << 48)


def is_reserved(address: Expr) -> Expr:
    return op("==", RESERVATION, address)


def load_exclusive(
    result: str, address: Expr, size: int, tags: Iterable[str] = ()
) -> list[Operation]:
    return [reserve(address), load(result, address, size, [*tags, "EX"])]


def attempt(
    matches: Expr, success: Iterable[Operation], failure: Iterable[Operation], nothing: Expr = 0
) -> list[Operation]:
    """A store-conditional may always fail. Either way it leaves `nothing` reserved.

    `success` must test that the reservation `matches`. What its result depends on differs between
    architectures.
    """
    may_fail = Assume(1, for_ever=op("not", matches))
    return [Either((tuple(success), (may_fail, *failure))), reserve(nothing)]


def store_exclusive(write: Emit, report: Callable[[Expr], Iterable[Assign]]) -> list[Operation]:
    """A store-conditional whose result depends on its inputs and not on the store, as in herd7.

    `report` is given 1 for a failure and 0 for a success.
    """
    assert write.address is not None and write.value is not None
    zero, matches = Reg("%zero"), is_reserved(write.address)
    success = Assume(matches), write._replace(tags=write.tags | {"EX"})
    return [
        Assign(zero.name, depending_on(0, RESERVATION, write.address, write.value)),
        *attempt(matches, (*success, *report(zero)), report(op("+", zero, 1)), zero),
    ]
