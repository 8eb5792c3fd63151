"""From statements to operations: scopes, labels, guards, and calls, which are inlined."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.limits import budget
from relmodel.events.traces import SELECT, Ending, Site, equal
from relmodel.formats.ssa.launches.accesses import Load
from relmodel.formats.ssa.launches.code import Compute, Fail, Jump
from relmodel.formats.ssa.nvptx import accesses, arithmetic, async_copies, synchronisation
from relmodel.formats.ssa.nvptx.sources import Sources
from relmodel.formats.ssa.nvptx.syntax import (
    Block,
    Declaration,
    Function,
    Group,
    Indirect,
    Instruction,
    Label,
    Module,
    Name,
    Operand,
    flattened,
)
from relmodel.formats.ssa.nvptx.variables import Variables
from relmodel.formats.ssa.nvptx.writer import Code, Register, Symbol, Writer, same

#: By an instruction's name, or by that and its first qualifier.
_INSTRUCTIONS: dict[str, Callable[[Writer], None]] = {
    **dict.fromkeys(arithmetic.NAMES, arithmetic.lower),
    **accesses.INSTRUCTIONS,
    **async_copies.INSTRUCTIONS,
    **synchronisation.INSTRUCTIONS,
}
#: These are hints, or concern other launches.
_WITHOUT_EFFECT = (
    "nanosleep", "prefetch", "prefetchu", "applypriority", "pmevent", "setmaxnreg", "brkpt",
    "griddepcontrol",
)  # fmt: skip
#: Calls that call twice double the code with each level.
_MOST_OPERATIONS = 200_000


@dataclass(eq=False)
class _Target:
    place: int = -1
    #: For `.branchtargets`.
    options: Sequence[Operand] = ()


@dataclass(eq=False)
class _Scope:
    outer: _Scope | None
    #: Where `ret` goes, and the functions that are running, outermost first.
    end: _Target
    callers: Sequence[Function]
    names: dict[str, Register | Symbol] = field(default_factory=dict)
    series: dict[str, Declaration] = field(default_factory=dict)
    labels: dict[str, _Target] = field(default_factory=dict)

    def chain(self) -> Iterable[_Scope]:
        scope: _Scope | None = self
        while scope:
            yield scope
            scope = scope.outer


class Lowering:
    def __init__(self, module: Module, variables: Variables) -> None:
        self._module, self._variables, self._sources = module, variables, Sources(module)
        self.code = Code(variables.addresses)
        #: The special registers that the code reads.
        self.specials: dict[str, int] = {}
        self._jumps: list[tuple[Jump, _Target]] = []
        self._exit = _Target()

    def kernel(self, function: Function, parameters: Sequence[Symbol]) -> None:
        self._function(function, parameters, (), self._exit)
        for jump, target in self._jumps:
            jump.target = target.place

    def _function(
        self,
        function: Function,
        bound: Sequence[Register | Symbol],
        callers: Sequence[Function],
        end: _Target,
    ) -> None:
        names = (x.name for x in [*function.results, *function.parameters])
        scope = _Scope(None, end, [*callers, function], dict(zip(names, bound, strict=True)))
        self._block(function.body or Block(()), scope)
        end.place = len(self.code.operations)

    def _block(self, block: Block, outer: _Scope) -> None:
        scope = _Scope(outer, outer.end, outer.callers)
        labels = (x for x in block.statements if isinstance(x, Label))
        scope.labels = {label.name: _Target(options=label.targets) for label in labels}
        for statement in block.statements:
            match statement:
                case Block():
                    self._block(statement, scope)
                case Label():
                    scope.labels[statement.name].place = len(self.code.operations)
                case Declaration(series=int(), space="reg"):
                    scope.series[statement.name] = statement
                case Declaration():
                    scope.names[statement.name] = self._declared(statement)
                case Instruction():
                    self._instruction(statement, scope)

    def _declared(self, declaration: Declaration) -> Register | Symbol:
        if declaration.space == "reg":
            return Register(self.code.register(), declaration.bits)
        return self._variables.declared(declaration)

    def _find(self, name: str, scope: _Scope, site: Site) -> Register | Symbol:
        stem = name.rstrip("0123456789")
        is_numbered = 0 < len(name) - len(stem) < 10  # As %r7 is one of %r<20>.
        for inner in scope.chain():
            series = inner.series.get(stem) if is_numbered else None
            if series and name not in inner.names and int(name[len(stem) :]) < (series.series or 0):
                inner.names[name] = self._declared(series)
            if name in inner.names:
                return inner.names[name]
        if symbol := self._variables.find(name):
            return symbol
        if self._variables.is_special(name):
            if name not in self.specials:
                self.specials[name] = self.code.register()
            return Register(self.specials[name], 0)
        if "." in name:
            raise UnsupportedError(f"the part {name} of a register", site.code)
        raise InputError(f"'{name}' is not declared", site.code)

    def _instruction(self, instruction: Instruction, scope: _Scope) -> None:
        site, operations = self._sources.site(instruction), self.code.operations
        writer = Writer(self.code, instruction, site, lambda x: self._find(x, scope, site))
        budget().check()
        if len(operations) > _MOST_OPERATIONS:
            text = f"a kernel of over {_MOST_OPERATIONS:,} instructions, with its calls inlined"
            raise UnsupportedError(text, site.code)
        guard = instruction.guard and writer.source(Name(instruction.guard.text), 1)
        when = int(not (instruction.guard and instruction.guard.is_negated))
        if writer.name in ("bra", "ret", "exit"):
            targets = {"ret": scope.end, "exit": self._exit}
            target = targets.get(writer.name) or self._label(writer, writer.take(1)[0], scope)
            self._jump(Jump(site, (), [] if guard is None else [guard], when=when), target)
            return
        start = len(operations)
        if guard is not None:
            writer.add(Jump(site, (), [guard], when=1 - when))
        try:
            self._unguarded(writer, scope)
        except UnsupportedError as error:
            # It is an error only if some execution gets there.
            refusal = error.message
            writer.add(Fail(site, (), (), Ending.UNSUPPORTED, lambda: refusal))
        if guard is not None:
            self._close_guard(writer, start, guard, when)

    def _close_guard(self, writer: Writer, start: int, guard: int, when: int) -> None:
        """Arithmetic selects its result, as a branch would make a path of each outcome."""
        operations = self.code.operations
        skip, *guarded = operations[start:]
        if isinstance(skip, Jump) and not all(isinstance(x, Compute) for x in guarded):
            skip.target = len(operations)
            return
        del operations[start:]
        condition = writer.compute(same, [guard])
        for operation in guarded:
            old, new = operation.results[0], self.code.register()
            writer.add(replace(operation, results=(new,)))
            writer.compute(SELECT, [new, old, condition] if when else [old, new, condition], old)

    def _unguarded(self, writer: Writer, scope: _Scope) -> None:
        qualified = ".".join([writer.name, *writer.words[:1]])
        if writer.name == "call":
            self._call(writer, scope)
        elif writer.name == "brx":
            self._switch(writer, scope)
        elif writer.name == "trap":
            writer.add(Fail(writer.site, (), (), Ending.ASSERTION, lambda: "the kernel traps"))
        elif lower := _INSTRUCTIONS.get(qualified) or _INSTRUCTIONS.get(writer.name):
            lower(writer)
        elif writer.name not in _WITHOUT_EFFECT:
            raise writer.refusal()

    def _label(self, writer: Writer, operand: Operand, scope: _Scope) -> _Target:
        name = operand.text if isinstance(operand, Name) else ""
        for inner in scope.chain():
            if name in inner.labels:
                return inner.labels[name]
        raise writer.expected("a label of this function")

    def _jump(self, jump: Jump, target: _Target) -> None:
        self.code.operations.append(jump)
        self._jumps.append((jump, target))

    def _switch(self, writer: Writer, scope: _Scope) -> None:
        index, table = writer.take(2)
        for i, option in enumerate(self._label(writer, table, scope).options):
            is_it = writer.compute(equal, [writer.source(index), writer.source(i)])
            self._jump(Jump(writer.site, (), [is_it]), self._label(writer, option, scope))
        text = "the index of brx is past its labels"
        writer.add(Fail(writer.site, (), (), Ending.MEMORY, lambda: text))

    def _call(self, writer: Writer, scope: _Scope) -> None:
        operands = list(writer.take(1, 4))
        results = flattened(operands.pop(0)) if isinstance(operands[0], Group) else []
        name, *rest = operands or [0]
        function = self._module.functions.get(name.text) if isinstance(name, Name) else None
        if not function:
            raise writer.refusal("a call through a pointer, or to an alias")
        arguments = flattened(rest[0]) if rest else []
        if (len(results), len(arguments)) != (len(function.results), len(function.parameters)):
            raise writer.expected(f"the results and parameters of {function.name}")
        if function in scope.callers:
            raise writer.refusal(f"a recursive call of {function.name}")
        if not function.body:
            self._external(writer, function.name, arguments)
            return
        declarations, given = [*function.results, *function.parameters], [*results, *arguments]
        bound = [self._bound(writer, *x) for x in zip(declarations, given, strict=True)]
        for own, argument in zip(bound[len(results) :], arguments, strict=True):
            if isinstance(own, Register):
                writer.compute(same, [writer.source(argument, own.bits)], own.number)
        self._function(function, bound, scope.callers, _Target())
        for own, result in zip(bound, results, strict=False):
            if isinstance(own, Register):
                writer.compute(same, [own.number], writer.destination(result).number)

    def _bound(self, writer: Writer, declaration: Declaration, given: Operand) -> Register | Symbol:
        if declaration.space == "reg":
            return self._declared(declaration)
        found = writer.find(given.text) if isinstance(given, Name) else None
        if not isinstance(found, Symbol):
            raise writer.refusal("a .param parameter that is given no .param variable")
        return found

    def _external(self, writer: Writer, name: str, arguments: Sequence[Operand]) -> None:
        if name == "__assertfail" and arguments and isinstance(arguments[0], Name):
            at, offset, space = writer.pointer(Indirect(arguments[0]), "param")
            text, string = self.code.register(), self.code.addresses.string
            writer.add(Load(writer.site, [text], [at], space, offset, 8, frozenset()))
            fail = Fail(writer.site, (), [text], Ending.ASSERTION, lambda x: f"{string(x)} fails")
            writer.add(fail)
        elif name != "vprintf":
            raise writer.refusal(f"a call of {name}, which this file does not define")
