"""Every run of one thread on concrete values. Each read guesses what it sees."""

from copy import copy
from typing import NamedTuple

from relmodel.program.expressions import Address, Apply, Invalid, Reg, Slot, compute
from relmodel.program.instructions import (
    Assign,
    Assume,
    Either,
    Emit,
    If,
    Jump,
    Label,
    Link,
    Refuse,
    labels_of,
)

#: A guess that stands for any value. As a condition it goes both ways, as an address it is
#: every location, and what is computed from it is unknown too.
UNKNOWN = "unknown value"
#: Why a run stops, if it is at the loop bound.
CUT = "cut"
NONE = frozenset()


class Event(NamedTuple):
    tags: frozenset
    location: Address | None
    #: Counts the instructions that the thread has run.
    step: int = -1
    instruction: int = -1
    keys: tuple = ()
    read: object = None
    written: object = None
    #: Whether what it writes may come from a read.
    computed: bool = False


class Flow(NamedTuple):
    value: object
    #: For addr, data and ctrl: ("", n) if it comes from event n, ("pick-", n) if n only picked it.
    dependencies: frozenset = NONE
    #: For iico_data: the events that it comes from through temporaries alone.
    origins: frozenset = NONE


class EndOfIf(NamedTuple):
    outer_guard: frozenset


def evaluated(expr, known):
    """`known` has the flow of each register, or for a condition of each slot."""
    if type(expr) in (Reg, Slot):
        return known.get(expr[0], Flow(0))
    if type(expr) is not Apply:
        return Flow(expr)
    values, dependencies, origins = zip(*(evaluated(x, known) for x in expr.args), strict=True)
    needed = values[:1] if expr.name == "if" else values
    value = UNKNOWN if UNKNOWN in needed else compute(expr.name, values)
    return Flow(value, NONE.union(*dependencies), NONE.union(*origins))


def _truths(value):
    return (False, True) if value == UNKNOWN else (value != 0,)


class Run:
    """A thread partway through its code, or at the end."""

    def __init__(self, thread):
        self.registers = {name: Flow(value) for name, value in thread.registers}
        self.events = []
        #: By relation, pairs of positions in `events`.
        self.edges = {}
        #: CUT or a fault, if it does not reach the end.
        self.stop = None
        self.step = self.instruction = -1
        self.next_instruction = 0
        #: What is left of the instruction.
        self.pending = ()
        #: The dependencies of the branches so far, by the label at which they end.
        self.control = {}
        #: The events that the enclosing `If` was decided by.
        self.guard = NONE
        self.back_jumps = {}
        self.named = {}

    def fork(self):
        other = copy(self)
        for name in ("registers", "events", "edges", "control", "back_jumps", "named"):
            setattr(other, name, getattr(self, name).copy())
        return other

    def flow(self, expr):
        return evaluated(expr, self.registers)

    def assign(self, register, flow):
        is_temporary = register.startswith("%")
        self.registers[register] = flow if is_temporary else flow._replace(origins=NONE)

    def link(self, relation, source, target):
        self.edges[relation] = self.edges.get(relation, NONE) | {(source, target)}

    def depend(self, relation, dependencies, target):
        for prefix, source in dependencies:
            self.link(prefix + relation, source, target)

    def add(self, origins, tags, location=None, **fields):
        number = len(self.events)
        self.events.append(Event(tags, location, self.step, self.instruction, **fields))
        for origin in origins:
            self.link("iico_data", origin, number)
        # An event that is fed from inside the `If` follows the decision through iico_data.
        if self.guard and all(origin <= max(self.guard) for origin in origins):
            for decision in self.guard:
                self.link("iico_ctrl", decision, number)
        for dependencies in self.control.values():
            self.depend("ctrl", dependencies, number)
        return number


class Interpreter:
    """`guesses` has the values that a read of each location may see, besides UNKNOWN."""

    def __init__(self, thread, unroll, guesses):
        self.thread, self.unroll, self.guesses = thread, unroll, guesses
        self.labels = labels_of(thread.code)

    def runs(self):
        code, stack = self.thread.code, [Run(self.thread)]
        while stack:
            run = stack.pop()
            if run.stop or (not run.pending and run.next_instruction == len(code)):
                yield run
            elif run.pending:
                operation, run.pending = run.pending[0], run.pending[1:]
                stack += self.after(operation, run)
            else:
                run.instruction = run.next_instruction
                run.next_instruction += 1
                run.step += 1
                run.pending, run.guard = code[run.instruction].operations, NONE
                stack.append(run)

    def after(self, operation, run):
        """Return the runs that one operation leads to."""
        match operation:
            case Assign(register, value, _, picked_by):
                flow = run.flow(value)
                picks = {("pick-", event) for _, event in run.flow(picked_by).dependencies}
                run.assign(register, flow._replace(dependencies=flow.dependencies | picks))
            case Emit():
                return self.accesses(operation, run)
            case Link(relation, source, target):
                run.link(relation, run.named[source], run.named[target])
            case Label(name):
                run.control.pop(name, None)
                run.back_jumps.pop(("until", name), None)
            case Jump(_, condition) | If(condition) | Assume(condition):
                flow = run.flow(condition)
                if isinstance(flow.value, Invalid):
                    run.stop = flow.value
                elif type(operation) is Assume:
                    return [run] if flow.value != 0 else []
                else:
                    go = self.jump if type(operation) is Jump else self.enter
                    return [go(operation, flow, x, run.fork()) for x in _truths(flow.value)]
            case EndOfIf(outer_guard):
                run.guard = outer_guard
            case Either(ways):
                others = [run.fork() for _ in ways]
                for other, way in zip(others, ways, strict=True):
                    other.pending = (*way, *run.pending)
                return others
            case Refuse(reason):
                run.stop = reason
            case _:
                raise NotImplementedError(operation)
        return [run]

    def enter(self, choice, condition, taken, run):
        guard = condition.origins
        if choice.tags is not None:
            guard = frozenset({run.add(condition.origins, choice.tags)})
        body = choice.then if taken else choice.otherwise
        run.pending = (*body, EndOfIf(run.guard), *run.pending)
        run.guard = guard or run.guard
        return run

    def jump(self, jump, condition, taken, run):
        if jump.tags is not None:
            run.add(condition.origins, jump.tags)
        run.control[jump.until] = run.control.get(jump.until, NONE) | condition.dependencies
        if not taken:
            return run
        run.pending, run.next_instruction = (), self.labels[jump.label]
        if run.next_instruction <= run.instruction:
            if jump.unrolls_known:
                raise NotImplementedError("a loop that escapes the bound")
            loop = ("until", jump.until) if jump.until else jump.label
            run.back_jumps[loop] = run.back_jumps.get(loop, 0) + 1
            if run.back_jumps[loop] > self.unroll:
                run.stop = CUT
        return run

    def accesses(self, emit, run):
        address = run.flow(emit.address).value
        if address not in (None, UNKNOWN) and not self.is_location(address):
            run.stop = f"{address} is no location"
            return [run]
        return [
            self.access(emit, location, read, run.fork())
            for location in (self.guesses if address == UNKNOWN else [address])
            for read in ([*self.guesses.get(location, [0]), UNKNOWN] if emit.reads else [None])
        ]

    def is_location(self, value):
        return isinstance(value, Address) and (not value.offset or value in self.guesses)

    def access(self, emit, location, read, run):
        address = run.flow(emit.address)
        keys = tuple((name, run.flow(value).value) for name, value in emit.keys)
        if emit.reads and emit.result:
            # An update uses what it reads, but has no edge to itself.
            run.assign(emit.result, Flow(read))
        data = run.flow(emit.value)
        computed = emit.value is not None and (emit.reads or bool(data.dependencies))
        fields = {"keys": keys, "read": read, "written": data.value, "computed": computed}
        number = run.add(address.origins | data.origins, emit.tags, location, **fields)
        run.depend("addr", address.dependencies, number)
        run.depend("data", data.dependencies, number)
        if emit.name:
            run.named[emit.name] = number
        if emit.result:
            value = read if emit.reads else 0
            run.assign(emit.result, Flow(value, frozenset({("", number)}), frozenset({number})))
        return run
