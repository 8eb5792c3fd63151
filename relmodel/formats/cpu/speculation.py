"""herd7's variant deps: at each conditional branch, the way that is not taken is speculated.

A thread's code becomes a tree of legs, each of which ends at a branch or at the end. The tree is
written out with each speculated subtree before its sibling, and `po` is cut back to the tree.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from typing import NamedTuple

from relmodel.base import limits
from relmodel.base.errors import UnsupportedError
from relmodel.formats.litmus.registers import depending_on
from relmodel.program.architecture import Architecture, Question, event_set, relation
from relmodel.program.expressions import Apply, Expr, Reg, op
from relmodel.program.instructions import (
    Annotate,
    Assign,
    Assume,
    Either,
    Emit,
    Halt,
    If,
    Instruction,
    Jump,
    Label,
    Link,
    Operation,
    labels_of,
)
from relmodel.program.litmus import Test, Thread

VARIANT = "deps"
#: A model that uses none of these names refuses such tests.
SIGNS = ("SPEC", "EXEC", "same-instr", "same-static")

#: A leg is in two families, its own and its parent's, so alternate depths need their own relations.
_FAMILIES = ("same-even-family", "same-odd-family")
_NAMES = {
    "SPEC": event_set("speculated accesses", "SPEC & M"),
    "EXEC": event_set("accesses that are not speculated", r"M \ SPEC"),
    "same-instr": relation("from one instruction of the text, speculated or not"),
    "same-static": relation("the same event of one instruction of the text"),
    "same-leg": relation("with no conditional branch between them"),
    "same-depth": relation("after equally many conditional branches"),
    **dict.fromkeys(_FAMILIES, relation("in one leg or the two that follow it")),
    "po": relation(
        "program order: a tree, which forks at each conditional branch",
        rf"(po & (same-leg | ({' | '.join(_FAMILIES)}) \ same-depth))+",
    ),
    "ctrl": relation("control dependency", "ctrl & po"),
}
_UNSEEN = "empty [SPEC] ; rf ; [EXEC] | [SPEC & FW] as speculated-writes-are-not-seen"


@cache
def _speculating(architecture: Architecture) -> Architecture:
    others = {name: x for name, x in architecture.own_names.items() if name not in _NAMES}
    return replace(
        architecture,
        own_names=_NAMES | others,
        features={VARIANT: ("speculated events", SIGNS)},
        question=Question(_UNSEEN),
        has_register_events=True,
    )


def with_speculation(test: Test) -> Test:
    return replace(
        test,
        architecture=_speculating(test.architecture),
        threads=[_Tree(test, number).thread() for number in range(len(test.threads))],
        variants=test.variants | {VARIANT},
    )


class _Leg(NamedTuple):
    number: int
    parent: int
    depth: int


#: The registers that speculated code has written, and what it calls them.
Renaming = dict[str, str]


class _Tree:
    def __init__(self, test: Test, number: int) -> None:
        self._test, self._number, self._thread = test, number, test.threads[number]
        self._labels = labels_of(self._thread.code)
        self._legs = count(1)
        self._code: list[Instruction] = []
        self._offsets: list[int] = []

    def thread(self) -> Thread:
        self._leg(0, _Leg(0, -1, 0), None)
        return self._thread._replace(code=tuple(self._code), offsets=self._offsets)

    def _add(self, at: int, operations: Iterable[Operation], text: str = "") -> None:
        if len(self._code) > limits.EVENTS:
            raise self._refusal(at, f"more than {limits.EVENTS} instructions")
        self._code.append(Instruction(text, tuple(operations)))
        self._offsets.append(self._thread.offsets[at])

    def _refusal(self, at: int, what: str) -> UnsupportedError:
        return UnsupportedError(f"speculating {what}", self._test.position(self._number, at))

    def _child(self, leg: _Leg) -> _Leg:
        return _Leg(next(self._legs), leg.number, leg.depth + 1)

    def _leg(self, at: int, leg: _Leg, names: Renaming | None) -> None:
        """Write out the code from an instruction on. With `names` it is speculated."""
        while at < len(self._thread.code):
            match self._thread.code[at].operations:
                case (Label(),):
                    at += 1
                case (Jump(label, _, tags) as jump,):
                    if self._labels[label] <= at:
                        raise self._refusal(at, "a loop")
                    if tags:
                        self._fork(at, jump, leg, names)
                        return
                    at = self._labels[label]
                case operations:
                    self._instruction(at, operations, leg, names)
                    at += 1

    def _fork(self, at: int, jump: Jump, leg: _Leg, names: Renaming | None) -> None:
        ways = (at + 1, self._labels[jump.label])
        if names is not None:
            # Both ways are speculated, whatever the condition says.
            self._instruction(
                at, [If(depending_on(1, jump.condition), (), (), jump.tags)], leg, names
            )
            for way in ways:
                self._leg(way, self._child(leg), dict(names))
            return
        label = f"leg {next(self._legs)}"
        self._instruction(at, [jump._replace(label=label)], leg, None)
        self._take(at, ways[0], ways[1], leg)
        self._add(at, [Label(label)])
        self._take(at, ways[1], ways[0], leg)

    def _take(self, at: int, taken: int, other: int, leg: _Leg) -> None:
        self._leg(other, self._child(leg), {})
        self._leg(taken, self._child(leg), None)
        self._add(at, [Halt()])

    def _instruction(
        self, at: int, operations: Sequence[Operation], leg: _Leg, names: Renaming | None
    ) -> None:
        keys = {
            "same-instr": at,
            "same-leg": leg.number,
            "same-depth": leg.depth,
            _FAMILIES[leg.depth % 2]: leg.number,
            _FAMILIES[1 - leg.depth % 2]: leg.parent,
        }
        annotation = Annotate(
            frozenset() if names is None else frozenset({"SPEC"}),
            tuple((name, (self._number, key)) for name, key in keys.items()),
            ("same-static", (self._number, at)),
        )
        if names is not None:
            try:
                operations = _speculated(operations, names, leg.number)
            except UnsupportedError as error:
                raise self._refusal(at, error.message) from None
        self._add(at, [annotation, *operations], self._thread.code[at].text)


def _speculated(
    operations: Iterable[Operation], names: Renaming, leg: int
) -> tuple[Operation, ...]:
    """Return operations that leave the real registers alone, and whose loads need no write."""

    def read(expr: Expr) -> Expr:
        if isinstance(expr, Apply):
            return op(expr.name, *map(read, expr.args))
        return Reg(names.get(expr.name, expr.name)) if isinstance(expr, Reg) else expr

    def maybe(expr: Expr | None) -> Expr | None:
        return None if expr is None else read(expr)

    def written(register: str) -> str:
        if not register.startswith("%"):
            names[register] = f"{register} in leg {leg}"
        return names.get(register, register)

    def alternatives(ways: Iterable[Sequence[Operation]]) -> Iterator[tuple[Operation, ...]]:
        before, after = dict(names), []
        for way in ways:
            yield _speculated(way, own := dict(before), leg)
            after.append(own)
        if any(own != after[0] for own in after):
            raise UnsupportedError("an instruction that may or may not write a register")
        names.update(after[0])

    def speculated(operation: Operation) -> Operation:
        match operation:
            case Assign(register, value, port, picked_by):
                value, picked_by = read(value), maybe(picked_by)
                return Assign(written(register), value, port, picked_by)
            case Emit(address=address, value=value, result=result):
                emit = operation._replace(address=maybe(address), value=maybe(value))
                emit = emit._replace(result=result and written(result))
                return Either(((emit,), (emit._replace(reads=False),))) if emit.reads else emit
            case If(condition, then, otherwise, tags):
                condition = read(condition)
                then, otherwise = alternatives((then, otherwise))
                return If(condition, then, otherwise, tags)
            case Either(ways):
                return Either(tuple(alternatives(ways)))
            case Assume(condition):
                return Assume(read(condition))
            case Link():
                return operation
        raise UnsupportedError("this instruction")

    return tuple(map(speculated, operations))
