"""One wave's code as a thread, with an edge from each access to the wait that covers it.

What a wait covers depends on the path to it. So the sets of outstanding requests are numbered, a
register holds the current one's number, and an instruction chooses by it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from relmodel.base.errors import RelmodelError, UnsupportedError
from relmodel.base.memos import memo
from relmodel.formats.gpu.gcn.accesses import Access, Layout, lower_access
from relmodel.formats.gpu.gcn.arithmetic import lower_arithmetic
from relmodel.formats.gpu.gcn.assembly import Listing, Statement
from relmodel.formats.gpu.gcn.counters import NOTHING, Outstanding, completed, wait, wait_text
from relmodel.formats.gpu.gcn.effects import (
    INVALIDATIONS,
    Assumptions,
    Effects,
    Flat,
    advance,
    conflict,
    effects_at,
    successors,
)
from relmodel.program.expressions import Expr, Reg, op
from relmodel.program.instructions import (
    Assign,
    Emit,
    If,
    Instruction,
    Jump,
    Label,
    Link,
    Operation,
    Refuse,
    fence,
)

_STATE, _BEFORE = Reg("%outstanding"), Reg("%before")
_END = "%end"
#: Pairs of a statement and a set of outstanding requests. Branches multiply the sets, and a
#: compiled litmus test has hundreds.
_MOST_CASES = 20_000
#: Outstanding executions of one statement. A loop that never waits would make new sets for ever.
_MOST_INSTANCES = 8
_CONDITIONS = {
    "scc": Reg("scc"),
    "vcc": op("or", Reg("vcc_lo"), Reg("vcc_hi")),
    "exec": Reg("exec_lo"),
}
_GLOBAL, _LDS = Assumptions(Flat.GLOBAL), Assumptions(Flat.LDS)
_arithmetic = memo(4096)(lower_arithmetic)


class Wave(NamedTuple):
    code: tuple[Instruction, ...]
    #: For each instruction, its statement in the listing.
    statements: tuple[int, ...]


def lower_wave(listing: Listing, entry: int, layout: Layout, repair: bool = False) -> Wave:
    """Lower the code that a wave can reach from a statement.

    With `repair`, a register that is touched too early is waited for, in place of a refusal.
    """
    return _Lowering(listing, layout, repair).wave(entry)


class _Lowering:
    def __init__(self, listing: Listing, layout: Layout, repair: bool) -> None:
        self._listing, self._layout, self._repair = listing, layout, repair
        self._numbers: dict[Outstanding, int] = {NOTHING: 0}
        #: For each statement, what it does from each state that reaches it.
        self._cases: dict[int, dict[Outstanding, tuple[Operation, ...]]] = {}
        self._accesses: dict[int, Access] = {}
        self._work: list[tuple[int, Outstanding]] = []

    def wave(self, entry: int) -> Wave:
        listing, steps = self._listing, count()
        self._work.append((entry, NOTHING))
        while self._work:
            index, state = self._work.pop()
            if index == len(listing.statements) or state in self._cases.setdefault(index, {}):
                continue
            try:
                if next(steps) > _MOST_CASES:
                    raise UnsupportedError("too many combinations of outstanding accesses")
                self._cases[index][state] = tuple(self._case(index, state))
            except RelmodelError as error:
                raise error.at(listing.position(index)) from None
        if min(self._cases, default=entry) < entry:
            raise UnsupportedError("a branch to before the kernel", listing.position(entry))
        targets = {
            listing.destination(i) for i in self._cases if effects_at(listing, i, _GLOBAL).branches
        }
        code = []
        for index in sorted(self._cases):
            operations = self._choice(self._cases[index])
            if index in targets:
                operations = Label(self._label(index)), *operations
            code.append(Instruction(listing.statements[index].text, operations))
        if not code:
            return Wave((), ())
        end = Instruction("", (Label(_END),))
        return Wave((*code, end), (*sorted(self._cases), max(self._cases)))

    def _label(self, index: int) -> str:
        return _END if index == len(self._listing.statements) else str(index)

    def _choice(self, cases: dict[Outstanding, tuple[Operation, ...]]) -> tuple[Operation, ...]:
        if len(set(cases.values())) == 1:
            return next(iter(cases.values()))
        choices = (If(op("==", _BEFORE, self._numbers[x]), body) for x, body in cases.items())
        return Assign(_BEFORE.name, _STATE), *choices

    def _case(self, index: int, state: Outstanding) -> Iterator[Operation]:
        statement = self._listing.statements[index]
        done = effects_at(self._listing, index, _GLOBAL)
        if not done.requests:
            yield from self._step(index, state, done)
            return
        if index not in self._accesses:
            generation = self._listing.target.generation
            self._accesses[index] = lower_access(statement, self._layout, generation)
        access = self._accesses[index]
        yield from access.prepare
        if access.flat_lds == 0:
            yield from self._step(index, state, done)
        else:
            in_lds = self._step(index, state, effects_at(self._listing, index, _LDS))
            yield If(access.flat_lds, tuple(in_lds), tuple(self._step(index, state, done)))

    def _step(self, index: int, state: Outstanding, done: Effects) -> Iterator[Operation]:
        listing = self._listing
        instances = {x.instance for x in state if x.statement == index}
        instance = next(i for i in count() if i not in instances)
        if instance == _MOST_INSTANCES:
            yield Refuse(f"a loop leaves more than {_MOST_INSTANCES} of these outstanding")
            return
        ready = state
        for pending in sorted(state, key=lambda x: (x.younger, x.statement)):
            if pending in ready and (touched := conflict(pending, done)):
                counts = {pending.request.counter: pending.younger}
                if not self._repair:
                    holder = listing.statements[pending.statement].text
                    fault = f"'{holder}' still holds {min(touched)}"
                    yield Refuse(f"a wait is missing: {fault}; {wait_text(counts)} would do")
                    return
                waited = wait(ready, counts)
                yield from self._wait(ready, waited)
                ready = waited
        after = advance(ready, done, index, instance, listing.target.generation)
        self._work += [(following, after) for following in successors(listing, index, done)]
        if after != state:
            yield Assign(_STATE.name, self._numbers.setdefault(after, len(self._numbers)))
        if done.requests:
            yield self._issue(index, instance)
        elif done.waits is not None:
            yield from self._wait(state, after)
        else:
            yield from self._other(index, done)

    def _issue(self, index: int, instance: int) -> Operation:
        access, name = self._accesses[index], f"%{index}.{instance}"
        events = [
            x._replace(name=f"{name}.{i}") if isinstance(x, Emit) else x
            for i, x in enumerate(access.events)
        ]
        # An access that makes no event still takes its place on the counter.
        return If(access.happens, (*events, Assign(name, 1)), (*access.otherwise, Assign(name, 0)))

    def _wait(self, before: Outstanding, after: Outstanding) -> Iterator[Operation]:
        yield fence("Wait")._replace(name="wait")
        for index, instance in sorted(completed(before - after)):
            name, events = f"%{index}.{instance}", enumerate(self._accesses[index].events)
            links = [Link("covers", f"{name}.{i}", "wait") for i, x in events if type(x) is Emit]
            yield If(Reg(name), tuple(links))

    def _other(self, index: int, done: Effects) -> list[Operation]:
        statement = self._listing.statements[index]
        if statement.mnemonic in INVALIDATIONS:
            return [fence("Inv")]
        if done.branches:
            return [Jump(self._label(self._listing.destination(index)), _condition(statement))]
        if statement.mnemonic == "s_endpgm":
            return [Jump(_END)]
        return _arithmetic(statement)


def _condition(branch: Statement) -> Expr:
    if branch.mnemonic == "s_branch":
        return 1
    test = branch.mnemonic.removeprefix("s_cbranch_")
    for register, value in _CONDITIONS.items():
        if test.startswith(register):
            return value if test.endswith(("1", "nz")) else op("not", value)
    raise UnsupportedError(f"{branch.mnemonic} in a litmus test")
