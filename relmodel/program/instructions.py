"""Operations, of which every format's instructions are made.

Dependencies need no operation of their own: a register carries the reads that its value came
from, and they become addr, data and ctrl edges where it is used.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from relmodel.program.expressions import Expr


class Assign(NamedTuple):
    register: str
    value: Expr
    #: ADDR or DATA, if a catdep model is to see the register reads as feeding an access.
    port: str | None = None
    #: A condition that picked this value without flowing into it. Where the register is used,
    #: the reads behind the condition give pick-addr, pick-data and pick-ctrl edges.
    picked_by: Expr | None = None


class Settle(NamedTuple):
    """Give a temporary a constant: the path forks for each value that an expression may have.

    It reads no register and passes on no dependency, so an `If` on it leaves no trace.
    """

    register: str
    value: Expr


class Annotate(NamedTuple):
    """Add to every further event of this instruction, those of registers included."""

    tags: frozenset[str]
    keys: tuple[tuple[str, Hashable], ...]
    #: A key to which each event's place in the instruction is joined.
    numbered: tuple[str, Hashable]


class Emit(NamedTuple):
    """An event. Build one with `load`, `store`, `update`, `fence` or `event`."""

    #: The predefined sets that it is in. A bell annotation is spelt with its quote: `'once`.
    tags: frozenset[str]
    address: Expr | None = None
    #: Whether it takes its value from a write, through rf.
    reads: bool = False
    #: The value written. It may use `result`, which then holds the value read.
    value: Expr | None = None
    #: A register that depends on this event. It gets the value read, or else 0.
    result: str | None = None
    #: The bytes accessed, for telling mixed sizes; 0 where the format has no sizes.
    size: int = 0
    #: For a `Link` of the same instruction to refer to.
    name: str | None = None
    #: For each relation named, it is related to the events whose value is the same.
    #: The key `value` is also the value that `different-values` sees in an event that has none.
    keys: tuple[tuple[str, Expr], ...] = ()
    #: Whether dependencies start at it. Paths merge more readily without them.
    is_depended_on: bool = True
    #: If this is a `Marks`, the event has its tags and keys too.
    marks: Expr | None = None
    #: What an event without a location takes in as others do their address.
    operand: Expr | None = None
    #: Whether the hardware does it of its own accord. Like an initial write, it is in no thread.
    is_spontaneous: bool = False


class Link(NamedTuple):
    """An edge in a predefined relation, such as iico_order, between two named events."""

    relation: str
    source: str
    target: str


class Label(NamedTuple):
    name: str


class Jump(NamedTuple):
    """Go to a label, if `condition` is not 0."""

    label: str
    condition: Expr = 1
    #: If given, the branch is an event with these tags.
    tags: frozenset[str] | None = None
    #: The label at which the control dependency ends, as in C; by default it never does.
    #: A loop's count of backward jumps starts again there.
    until: str | None = None
    #: Whether a backward jump escapes even the user's loop bound while its condition depends on
    #: nothing read or chosen.
    unrolls_known: bool = False


class If(NamedTuple):
    """Alternatives inside one instruction. What they do is iico_ctrl-after the condition."""

    condition: Expr
    then: tuple[Operation, ...]
    otherwise: tuple[Operation, ...] = ()
    #: If given, the decision is an event with these tags.
    tags: frozenset[str] | None = None


class Either(NamedTuple):
    """A free choice, such as whether a store-conditional succeeds. Each way counts."""

    ways: tuple[tuple[Operation, ...], ...]


class Assume(NamedTuple):
    """Executions in which the condition is 0 do not exist. It creates no dependency."""

    condition: Expr
    #: What must hold instead if the thread comes here for ever: no failure is always spurious.
    for_ever: Expr | None = None


class Refuse(NamedTuple):
    """An allowed execution that gets here makes the test unsupported."""

    reason: str


class Halt(NamedTuple):
    """The thread ends here, as if this were the end of its code."""

    #: Whether no execution ends so. Unlike after `Assume(0)`, loads still learn from the path
    #: what they may read, which may open another way.
    is_void: bool = False


class Confine(NamedTuple):
    """Unless some bytes lie within a variable, do something else, which must end in `Halt`."""

    address: Expr
    size: int
    #: The bytes in each variable.
    extents: Mapping[str, int]
    otherwise: tuple[Operation, ...]


Operation = (
    Assign | Settle | Emit | Link | Label | Jump | If | Either | Assume | Refuse | Halt | Confine
    | Annotate
)  # fmt: skip
BRANCH = frozenset({"B", "BCC"})


class Instruction:
    """One step of program order. Formats share one object among equal texts."""

    __slots__ = ("operations", "text")

    def __init__(self, text: str, operations: tuple[Operation, ...]) -> None:
        self.text, self.operations = text, operations

    def __repr__(self) -> str:
        return f"Instruction({self.text!r})"


def load(result: str, address: Expr, size: int = 0, tags: Iterable[str] = ()) -> Emit:
    return Emit(frozenset({"R", "M", *tags}), address, reads=True, result=result, size=size)


def store(address: Expr, value: Expr, size: int = 0, tags: Iterable[str] = ()) -> Emit:
    return Emit(frozenset({"W", "M", *tags}), address, value=value, size=size)


def update(
    result: str, address: Expr, value: Expr, size: int = 0, tags: Iterable[str] = ()
) -> Emit:
    """One event that both reads and writes."""
    return Emit(frozenset({"R", "W", "M", *tags}), address, True, value, result, size)


def fence(*tags: str) -> Emit:
    return Emit(frozenset({"F", *tags}))


def event(tags: Iterable[str], address: Expr | None = None) -> Emit:
    """An event that takes no part in rf, such as a lock's."""
    return Emit(frozenset(tags), address)


def flattened(operations: Iterable[Operation]) -> list[Operation]:
    """Return operations and those nested in them."""
    found: list[Operation] = []
    for operation in operations:
        found.append(operation)
        if type(operation) is If:
            found += flattened(operation.then + operation.otherwise)
        elif type(operation) is Either:
            for way in operation.ways:
                found += flattened(way)
        elif type(operation) is Confine:
            found += flattened(operation.otherwise)
    return found


def rewritten(
    operations: Iterable[Operation], change: Callable[[Operation], Iterable[Operation]]
) -> tuple[Operation, ...]:
    """Replace each operation by what `change` gives for it, the innermost first."""
    result: list[Operation] = []
    for operation in operations:
        whole = operation
        if type(operation) is If:
            condition, then, otherwise, tags = operation
            whole = If(condition, rewritten(then, change), rewritten(otherwise, change), tags)
        elif type(operation) is Either:
            whole = Either(tuple(rewritten(way, change) for way in operation.ways))
        result += change(whole)
    return tuple(result)


def labels_of(code: Sequence[Instruction]) -> dict[str, int]:
    """Return the instruction that each label stands at."""
    return {
        operation.name: i
        for i, instruction in enumerate(code)
        for operation in instruction.operations
        if type(operation) is Label
    }


def loops_of(code: Sequence[Instruction]) -> list[tuple[int, int, Jump]]:
    """Return each backward jump in order, after the instructions that it leads to and is in."""
    labels = labels_of(code)
    return [
        (labels[jump.label], end, jump)
        for end, instruction in enumerate(code)
        for jump in flattened(instruction.operations)
        if type(jump) is Jump and labels[jump.label] <= end
    ]


def written_from(code: Sequence[Instruction], start: int) -> set[str]:
    """Return the registers that a thread may still write once it is at an instruction."""
    rest = flattened(x for instruction in code[start:] for x in instruction.operations)
    ahead = {x.name for x in rest if isinstance(x, Label)}
    if start and any(isinstance(x, Jump) and x.label not in ahead for x in rest):
        return written_from(code, 0)
    assigned = {x.register for x in rest if isinstance(x, Assign)}
    return assigned | {x.result for x in rest if isinstance(x, Emit) and x.result}
