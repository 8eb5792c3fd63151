"""A thread's instructions as they are being written, with C's control dependencies.

A control dependency ends with the statement that it guards. herd7 also carries one through a
variable: after `if (a) b = 1;`, what `if (b)` guards depends on `a` (herd/modelUtils.ml). That is
no data dependency, so it travels in a second register, the variable's shadow.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from relmodel.base import limits
from relmodel.base.errors import UnsupportedError
from relmodel.formats.c.syntax import Place
from relmodel.program.architecture import relation
from relmodel.program.expressions import Expr, Reg, op, subexpressions
from relmodel.program.instructions import Assign, Instruction, Jump, Label, Operation

PROGRAM_ORDER = relation(
    "program order, including the order inside a statement",
    "po | (iico_data | iico_ctrl | iico_order)+",
)


def depending(value: Expr, *others: Expr) -> Expr:
    """Return an expression with the value of the first, and the dependencies of all."""
    return op("if", 1, value, op("or", *others)) if others else value


def _shadow(variable: str) -> str:
    return f"{variable} (control)"


class Code:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.offsets: list[int] = []
        self.place = Place(0, "")
        self._operations: list[Operation] = []
        self._serials = count()
        #: The variables and the results of loads that the current statement has read.
        self._variables: list[Reg] = []
        self._loaded: list[Reg] = []
        #: A register that depends on the variables in all enclosing conditions.
        self._guard: Reg | None = None
        self._shadowed: set[str] = set()
        self._has_looped = False
        self._deferred: dict[Expr, Reg] = {}

    def fresh(self, stem: str) -> str:
        return f"{stem} {next(self._serials)}"

    def result(self) -> Reg:
        """Return a new temporary for what an event reads."""
        self._loaded.append(register := Reg(self.fresh("%")))
        return register

    def deferred(self) -> tuple[Reg, Reg]:
        """Return temporaries for a value, and for a dependency that it gains in a variable."""
        value, dependency = Reg(self.fresh("%")), Reg(self.fresh("%"))
        self._deferred[value] = dependency
        return value, dependency

    def kept(self, value: Expr) -> Reg:
        """Return a temporary that holds the present value of an expression."""
        self.add(Assign(name := self.fresh("%"), value))
        return Reg(name)

    def add(self, *operations: Operation) -> None:
        self._operations += operations

    def sequence(self) -> None:
        """End the instruction, so that what follows is later in program order."""
        if self._operations:
            if len(self.instructions) > limits.EVENTS:
                raise UnsupportedError(f"a thread of more than {limits.EVENTS} statements")
            self.instructions.append(Instruction(self.place.text, tuple(self._operations)))
            self.offsets.append(self.place.offset)
            self._operations.clear()

    def begin(self) -> None:
        """Start a statement or a condition."""
        self.sequence()
        self._variables, self._loaded = [], []

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Enclose a condition inside a statement, which ignores what the statement read before."""
        variables, loaded = self._variables, self._loaded
        self._variables, self._loaded = [], []
        yield
        self._variables, self._loaded = variables + self._variables, loaded + self._loaded

    def label(self, name: str) -> None:
        self.sequence()
        self.add(Label(name))
        self.sequence()

    def jump(self, label: str, until: str | None = None) -> None:
        self.sequence()
        self.add(Jump(label, until=until))
        self.sequence()

    def read(self, variable: str) -> Reg:
        self._variables.append(register := Reg(variable))
        return register

    def write(self, variable: str, value: Expr) -> None:
        sources = [self._guard] if self._guard else []
        if self._shadowed or self._has_looped:
            sources += self._shadows(x for x in subexpressions(value) if type(x) is Reg)
        if self._deferred:
            gained = (self._deferred[x] for x in subexpressions(value) if x in self._deferred)
            value = depending(value, *gained)
        self.add(Assign(variable, value))
        if sources or variable in self._shadowed:
            self._shadowed.add(variable)
            self.add(Assign(_shadow(variable), depending(0, *sources)))

    def _shadows(self, variables: Iterable[Reg]) -> list[Reg]:
        # In a loop, a variable may get its shadow from a statement that is still to come.
        return [
            Reg(_shadow(name))
            for (name,) in variables
            if self._has_looped or name in self._shadowed
        ]

    @contextmanager
    def guarded(self, *, loop: bool = False) -> Iterator[None]:
        """Enclose the statements that the calls of `unless` inside decide on."""
        outer, self._guard = self._guard, Reg(self.fresh("guard"))
        self._has_looped |= loop
        self.add(Assign(self._guard.name, outer or 0))
        yield
        self._guard = outer

    def unless(self, condition: Expr, label: str, until: str) -> None:
        """Jump if the condition is 0. Everything read for it counts, addresses included."""
        assert self._guard
        variables = [*self._variables, *self._shadows(self._variables)]
        self.add(
            Assign(self._guard.name, depending(self._guard, *variables)),
            Jump(label, depending(op("==", condition, 0), *variables, *self._loaded), until=until),
        )
        self.sequence()
