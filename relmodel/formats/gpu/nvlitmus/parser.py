"""One test in nvlitmus' syntax: declarations, threads, and commands."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError, suggestion
from relmodel.base.memos import memo
from relmodel.base.tokens import Tokens, integer
from relmodel.formats.gpu import bulk_copies, ptx
from relmodel.formats.gpu.dartagnan import check_levels, thread_scopes
from relmodel.formats.gpu.dartagnan.aliases import Alias, Place, names_accessed, places, resolve
from relmodel.formats.gpu.dartagnan.instructions import register_name
from relmodel.formats.gpu.nvlitmus.template import Instance
from relmodel.program.expressions import Expr, Reg, Slot, op, subexpressions
from relmodel.program.instructions import Assign, Assume, Emit, Instruction, flattened
from relmodel.program.litmus import Condition, Observed, Quantifier, Test, Thread

_TOKEN = re.compile(r"-?\w+|[=!]=|&&|\|\||\S", re.ASCII)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_THREAD = re.compile(r"d([0-9]{1,9})(?:\.c([0-9]{1,9}))?\.b([0-9]{1,9})\.t([0-9]{1,9})")
_SPACING = re.compile(r" ?\. ?|\[ | [],]")
#: How each kind of declaration says that it is an alias.
_SPACES = {
    "global": "physically", "shared": "physically", "surfref": "virtually", "texref": "virtually",
}  # fmt: skip
_COMMANDS = ("permit", "assert", "check")


def read_test(instance: Instance, name: str) -> Test:
    return bulk_copies.note_copies(_Parser(instance).test(name))


@memo(4096)
def _instruction(words: tuple[str, ...]) -> tuple[Instruction, str | None, frozenset[str]]:
    """Return an instruction, the register that it loads, and the registers that it uses."""
    text = _SPACING.sub(lambda match: match[0].strip(), " ".join(words))
    action, equals, wanted = text.partition(" ==")
    operations = ptx.lower(action, nvlitmus=True)
    events = [x for x in operations if type(x) is Emit]
    if not events or "CBAR" in events[0].tags:
        raise UnsupportedError("a .test file has only accesses and fences; use a PTX .litmus file")
    last = operations[-1]
    result = last.register if type(last) is Assign else events[-1].result
    if equals:
        if not result:
            raise InputError("only an instruction that loads a register can have '== value'")
        if (number := integer(wanted.strip())) is None:
            raise InputError("expected a number after '==', and then ';'")
        operations.append(Assume(op("==", Reg(result), number)))
    writes = (x for x in flattened(operations) if type(x) is Emit)
    parts = (part for x in writes if x.value is not None for part in subexpressions(x.value))
    used = frozenset(x.name for x in parts if type(x) is Reg and x.name[0] != "%")
    return Instruction(text, tuple(operations)), result, used


class _Parser:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._tokens = Tokens(instance.source, _TOKEN, instance.source.text)
        #: Each thread's instructions, with their places in the file.
        self._threads: dict[tuple[int, ...], list[tuple[Instruction, int]]] = {}
        #: A register is loaded once in the whole test, so its name tells its thread.
        self._owners: dict[str, int] = {}
        self._slots: dict[str, Slot] = {}

    def test(self, name: str) -> Test:
        instance, tokens = self._instance, self._tokens
        known, first = self._declarations(), tokens.span()
        while not self._threads or (tokens.next and tokens.next.lower() not in _COMMANDS):
            self._thread(known)
        registers = sorted(self._owners, key=lambda register: int(register[1:]))
        self._slots = {register: Slot(i) for i, register in enumerate(registers)}
        conditions: dict[str | None, Condition] = {}
        while tokens.next:
            condition = self._command()
            if conditions.setdefault(condition.name, condition) is not condition:
                message = f"there is already a command named '{condition.name}'"
                raise InputError(message, tokens.span(tokens.index - 2))
        threads = [
            Thread(
                tuple(instruction for instruction, _ in code),
                [offset for _, offset in code],
                scopes=thread_scopes(ptx.LEVELS, place[:-1]),
            )
            for place, code in self._threads.items()
        ]
        check_levels(threads, first)
        return Test(
            name=f"{name}.{instance.number}" if instance.number else name,
            architecture=ptx.ARCHITECTURE,
            span=instance.file.at(0),
            threads=threads,
            memory={},
            observed=[Observed(x, self._owners[x], x) for x in registers],
            shown=len(registers),
            conditions=[*conditions.values()] or [Condition(Quantifier.FORALL, 1, "forall (true)")],
            notes={"row": str(instance.number), **instance.cells} if instance.number else {},
        )

    def _keyword(self, *options: str) -> str:
        if self._tokens.next.lower() not in options:
            raise self._tokens.expected(" or ".join(f"'{option}'" for option in options))
        return self._tokens.take().lower()

    def _name(self) -> str:
        if not _NAME.fullmatch(self._tokens.next):
            raise self._tokens.expected("a name")
        return self._tokens.take()

    def _declarations(self) -> dict[str, Place]:
        tokens = self._tokens
        declared: dict[str, Alias | None] = {}
        while tokens.accept("."):
            how = _SPACES[self._keyword(*_SPACES)]
            if tokens.next in declared:
                raise InputError(f"'{tokens.next}' is declared twice", tokens.span())
            declared[name := self._name()] = None
            if how == "virtually" or tokens.next.lower() in ("physically", "virtually"):
                self._keyword(how)
                self._keyword("aliases")
                span = tokens.span()
                declared[name] = Alias(self._name(), how == "physically", span)
            tokens.expect(";")
        return places(declared)

    def _thread(self, known: dict[str, Place]) -> None:
        """A thread that appears again is continued."""
        tokens, start = self._tokens, self._tokens.index
        # With its dots, d0.c0.b0.t0 has seven tokens, and d0.b0.t0 five.
        length = 7 if tokens.peek(2)[:1] in ("c", "C") else 5
        match = _THREAD.fullmatch("".join(tokens.take() for _ in range(length)).lower())
        if not match:
            tokens.seek(start)
            command = ", or permit, assert or check" if self._threads else ""
            raise tokens.expected(f"a thread such as d0.b0.t0{command}")
        place = tuple(int(number) for number in match.groups() if number)
        code = self._threads.setdefault(place, [])
        thread = list(self._threads).index(place)
        tokens.expect("{")
        while not tokens.accept("}"):
            span = tokens.span()
            try:
                instruction = self._step(thread, known)
            except RelmodelError as error:
                raise error.at(span) from None
            code.append((instruction, self._instance.origin(span.offset)))

    def _step(self, thread: int, known: dict[str, Place]) -> Instruction:
        tokens, words = self._tokens, list[str]()
        while tokens.next not in (";", "{", "}", ""):
            starts_mnemonic = tokens.next != "." and tokens.peek(1) == "."
            if starts_mnemonic and words and words[-1] != ".":
                raise InputError("expected ';' at the end of this instruction")
            words.append(tokens.take())
        if not words:
            raise tokens.expected("an instruction or '}'")
        tokens.expect(";")
        instruction, result, used = _instruction(tuple(words))
        for name in names_accessed(instruction):
            if name not in known:
                raise InputError(f"'{name}' is not declared{suggestion(name, known)}")
        for register in sorted(used):
            if self._owners.get(register) != thread:
                raise InputError(f"this thread has not loaded {register} yet")
        if result in self._owners:
            raise InputError(f"{result} is loaded twice; each load needs a register of its own")
        if result:
            self._owners[result] = thread
        return resolve(instruction, known)

    def _command(self) -> Condition:
        tokens = self._tokens
        kind = self._keyword(*_COMMANDS)
        start = tokens.span().offset
        tokens.expect("(")
        proposition = self._joined("||")
        text = " ".join(tokens.source.text[start : tokens.span().offset + 1].split())
        tokens.expect(")")
        self._keyword("as")
        name = f"check_{self._name()}" if kind == "check" else self._name()
        tokens.expect(";")
        quantifier = Quantifier.FORALL if kind == "assert" else Quantifier.EXISTS
        return Condition(quantifier, proposition, f"{kind} {text}", name, kind != "check")

    def _joined(self, sign: str) -> Expr:
        parts: list[Expr] = []
        while not parts or self._tokens.accept(sign):
            parts.append(self._joined("&&") if sign == "||" else self._atom())
        return op("or" if sign == "||" else "and", *parts) if parts[1:] else parts[0]

    def _atom(self) -> Expr:
        tokens = self._tokens
        with tokens:
            if tokens.next.lower() == "not":
                tokens.take()
                return op("not", self._atom())
            if tokens.accept("("):
                inner = self._joined("||")
                tokens.expect(")")
                return inner
        left = self._value()
        return op(self._keyword("==", "!="), left, self._value())

    def _value(self) -> Expr:
        tokens = self._tokens
        register = register_name(tokens.next)
        if register and register not in self._slots:
            raise InputError(f"no instruction loads {register}", tokens.span())
        found = self._slots[register] if register else integer(tokens.next)
        if found is None:
            raise tokens.expected("a register or a number")
        tokens.take()
        return found
