"""The program of a Khronos test: its threads, and the directives that relate them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from relmodel.base import limits
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.source import Span
from relmodel.base.tokens import single_spaced
from relmodel.formats.gpu import vulkan
from relmodel.formats.gpu.dartagnan import thread_scopes
from relmodel.formats.gpu.dartagnan.aliases import Place, resolve
from relmodel.formats.gpu.khronos.expectations import QUANTIFIERS
from relmodel.formats.gpu.khronos.instructions import Step, lower, read_step
from relmodel.formats.litmus.operands import exactly, number
from relmodel.program.expressions import Reg, Value, op
from relmodel.program.instructions import Assume, Instruction
from relmodel.program.litmus import Condition, Observed, Quantifier, Test, Thread

#: Outermost first, as the levels are.
_GROUPS = ("NEWQF", "NEWWG", "NEWSG")
_DIRECTIVES = (*_GROUPS, "NEWTHREAD", "SSW", "SLOC", *QUANTIFIERS)


class _Line(NamedTuple):
    text: str
    span: Span
    step: Step


class _Thread(NamedTuple):
    groups: tuple[int, ...]
    lines: list[_Line]


class Program:
    def __init__(self) -> None:
        #: By their numbers, in the order of the file.
        self._threads: dict[int, _Thread] = {}
        self._number = 0
        self._in_thread = True
        self._groups = [0] * len(_GROUPS)
        self._synchronised: list[tuple[list[int], Span]] = []
        self._same_location: list[tuple[list[str], Span]] = []
        self._length = 0

    def read(self, line: str, span: Span) -> None:
        try:
            self._read(single_spaced(line), span)
        except RelmodelError as error:
            raise error.at(span) from None

    def _read(self, text: str, span: Span) -> None:
        word, *operands = text.split()
        match word.upper():
            case group if group in _GROUPS:
                exactly(0, operands)
                self._new_group(_GROUPS.index(group))
            case "NEWTHREAD":
                # litmus.cpp counts so, although its comment says that the first thread is 0.
                self._number = number(exactly(1, operands)[0]) if operands else self._number + 1
                if self._number in self._threads:
                    raise InputError(f"there is already a thread {self._number}")
                self._in_thread = True
            case "SSW":
                self._synchronised.append(([number(x) for x in exactly(2, operands)], span))
            case "SLOC":
                self._same_location.append((exactly(2, operands), span))
            case _ if "." not in word and (word.isupper() or suggestion(word, _DIRECTIVES)):
                hint = suggestion(word, _DIRECTIVES)
                raise InputError(f"unknown directive '{word}'{hint}")
            case _:
                self._add(_Line(text, span, read_step(text)))

    def _new_group(self, level: int) -> None:
        if self._threads:
            self._in_thread = False
            last = next(reversed(self._threads.values())).groups
            # A group that has no thread yet is new already.
            if tuple(self._groups[: level + 1]) == last[: level + 1]:
                inner_levels = len(_GROUPS) - level - 1
                self._groups[level:] = [last[level] + 1] + [0] * inner_levels

    def _add(self, line: _Line) -> None:
        if not self._in_thread:
            raise InputError("expected NEWTHREAD, as a thread cannot go on in another group")
        self._length += 1
        if self._length > limits.EVENTS:
            raise UnsupportedError(f"more than {limits.EVENTS} instructions")
        self._threads.setdefault(self._number, _Thread(tuple(self._groups), [])).lines.append(line)

    def _lines(self) -> Iterator[_Line]:
        return (line for thread in self._threads.values() for line in thread.lines)

    def test(self, name: str, span: Span) -> Test:
        """Return the test that asks for the values of all reads."""
        if not self._threads:
            raise InputError("the test has no instruction", span)
        self._check_barriers()
        places = self._places()
        values = _Values(list(self._lines()), places)
        threads, observed = [], list[Observed]()
        for i, (groups, lines) in enumerate(self._threads.values()):
            code = []
            for line in lines:
                register = f"r{len(observed)}"
                operations = lower(line.step, register, values.stored(line))
                if "ld" in line.step.tokens:
                    observed.append(Observed(register, i, register))
                if (loaded := values.loaded(line)) is not None:
                    operations.append(Assume(op("==", Reg(register), loaded)))
                code.append(resolve(Instruction(line.text, tuple(operations)), places))
            offsets = [line.span.offset for line in lines]
            threads.append(Thread(tuple(code), offsets, (), thread_scopes(vulkan.LEVELS, groups)))
        return Test(
            name=name,
            architecture=vulkan.ARCHITECTURE,
            span=span,
            threads=threads,
            memory={},
            observed=observed,
            shown=len(observed),
            conditions=[Condition(Quantifier.FORALL, 1, "forall (true)")],
            thread_relations={"ssw": [self._ssw(*entry) for entry in self._synchronised]},
        )

    def _ssw(self, pair: list[int], span: Span) -> tuple[int, int]:
        numbers = list(self._threads)
        if pair[0] == pair[1] or not set(pair) <= set(numbers):
            known = ", ".join(map(str, numbers))
            message = f"SSW takes two different threads; those with instructions are {known}"
            raise InputError(f"{message}, unless NEWTHREAD is given other numbers", span)
        return numbers.index(pair[0]), numbers.index(pair[1])

    def _places(self) -> dict[str, Place]:
        """Each variable is a reference of its own, and SLOC joins their locations."""
        physical = {x.step.variable: x.step.variable for x in self._lines() if x.step.variable}
        for names, span in self._same_location:
            for name in names:
                if name not in physical:
                    message = f"no instruction accesses '{name}'{suggestion(name, physical)}"
                    raise InputError(message, span)
            kept, joined = (physical[name] for name in names)
            physical = {name: kept if at == joined else at for name, at in physical.items()}
        return {name: Place(at, name) for name, at in physical.items()}

    def _check_barriers(self) -> None:
        """Refuse the control barriers for which spirv.als has no execution."""
        kinds: dict[int | None, frozenset[str]] = {}
        before: set[tuple[int | None, int | None]] = set()
        for thread in self._threads.values():
            barriers = [line for line in thread.lines if line.step.instance is not None]
            for _, span, step in barriers:
                kind = step.tokens - {"semav", "semvis", "membar"}
                if kinds.setdefault(step.instance, kind) != kind:
                    message = f"barrier {step.instance} has another scope or semantics elsewhere"
                    raise InputError(message, span)
            for first, second in combinations(barriers, 2):
                a, b = first.step.instance, second.step.instance
                if a == b:
                    raise InputError(f"this thread has already passed barrier {a}", second.span)
                if (b, a) in before:
                    message = f"another thread has barrier {b} before barrier {a}"
                    raise InputError(message, second.span)
                before.add((a, b))


class _Values:
    """In these tests, a value only serves to name the store that a load reads from."""

    def __init__(self, lines: list[_Line], places: dict[str, Place]) -> None:
        self._places = places
        self._stores: dict[tuple[str, int | None], list[_Line]] = {}
        self._uses: Counter[tuple[str, int | None]] = Counter()
        for line in (line for line in lines if line.step.stored is not None):
            self._stores.setdefault((line.step.variable, line.step.stored), []).append(line)
            self._uses[places[line.step.variable].physical, line.step.stored] += 1

    def stored(self, line: _Line) -> Value:
        """Return a value that the location has from no other store, nor initially."""
        step = line.step
        if step.stored and self._uses[self._places[step.variable].physical, step.stored] == 1:
            return step.stored
        return f"line{line.span.line}"

    def loaded(self, line: _Line) -> Value | None:
        """Return what a load must read. A value that names no store leaves it free."""
        step = line.step
        stores = self._stores.get((step.variable, step.loaded), [])
        if len(stores) + (step.loaded == 0) > 1 or line in stores:
            sources = ["the initial value"] if step.loaded == 0 else []
            sources += [f"line {store.span.line}" for store in stores]
            message = f"{step.variable} = {step.loaded} must name one other store"
            raise InputError(f"{message}, but names {' and '.join(sources[:2])}", line.span)
        if stores:
            return self.stored(stores[0])
        return 0 if step.loaded == 0 else None
