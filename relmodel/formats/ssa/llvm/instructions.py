"""The operands of each instruction of LLVM IR."""

from __future__ import annotations

from collections.abc import Sequence

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.formats.ssa.blocks import TERMINATORS, Step
from relmodel.formats.ssa.llvm.operators import ARITHMETIC, CASTS, COMPARISONS
from relmodel.formats.ssa.llvm.syntax import Cursor, name_of
from relmodel.formats.ssa.operands import POINTER, VOID, Typed

ORDERINGS = ("unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst")
#: For each ordering of an instruction: what it is called, and what it cannot be.
_ORDERED: dict[str, list[tuple[str, tuple[str, ...]]]] = {
    "load": [("load", ("release", "acq_rel"))],
    "store": [("store", ("acquire", "acq_rel"))],
    "fence": [("fence", ("unordered", "monotonic"))],
    "atomicrmw": [("atomicrmw", ("unordered",))],
    "cmpxchg": [
        ("cmpxchg", ("unordered",)),
        ("failed cmpxchg", ("unordered", "release", "acq_rel")),
    ],
}
#: A misspelt one must not be passed over. Those of other instructions only make results poison.
_KEYWORDS = {
    "load": ("atomic", "volatile"),
    "store": ("atomic", "volatile"),
    "cmpxchg": ("weak", "volatile"),
    "ret": (),
}
_OPERAND_COUNTS = {"load": 1, "store": 2, "atomicrmw": 2, "cmpxchg": 3, "select": 3, "freeze": 1}


def gives_value(step: Step) -> bool:
    if step.opcode == "call":
        return step.type != VOID
    return step.opcode not in (*TERMINATORS, "store", "fence")


def read_instruction(cursor: Cursor, step: Step) -> Step:
    """Read what follows the opcode. A step's orderings are the last of its words."""
    opcode = step.opcode
    if opcode in ("br", "switch", "phi"):
        return _with_labels(cursor, step)
    if opcode == "fence":
        scope = cursor.scope()
        step = step._replace(scope=scope, words=_orderings(cursor, opcode))
    elif opcode != "unreachable":
        step = _with_operands(cursor, step)
    if opcode != "call":
        _finish(cursor)
    if len(step.operands) != _OPERAND_COUNTS.get(opcode, len(step.operands)):
        raise InputError(f"{opcode} takes {_OPERAND_COUNTS[opcode]} operand(s)")
    return step


def _with_operands(cursor: Cursor, step: Step) -> Step:
    opcode, words, type_, scope = step.opcode, cursor.words(), VOID, ""
    for word in words if opcode in _KEYWORDS else ():
        if word not in (known := _KEYWORDS[opcode]):
            raise UnsupportedError(f"'{word[:40]}' in a {opcode}{suggestion(word, known)}")
    match opcode:
        case "getelementptr":
            operands = [Typed(POINTER, cursor.element_address())]
        case "alloca" | "load":
            type_ = cursor.type()
            operands = _more_operands(cursor)
        case "call":
            type_ = cursor.type(is_called=True)
            if cursor.next == "asm":
                raise UnsupportedError("inline assembly")
            operands = [Typed(POINTER, cursor.value(POINTER))]
            cursor.expect("(")
            operands += cursor.listed(cursor.argument, ")")
        case "ret":
            operands = [] if cursor.accept("void") else [cursor.typed()]
        case "extractvalue" | "insertvalue":
            operands = _member_operands(cursor, 2 if opcode == "insertvalue" else 1)
        case "store" | "atomicrmw" | "cmpxchg" | "select" | "freeze":
            operands = [cursor.typed(), *_more_operands(cursor)]
        case _ if opcode in CASTS:
            operands = [cursor.typed()]
            cursor.expect("to")
            type_ = cursor.type()
        case _ if opcode in ARITHMETIC or opcode == "icmp":
            if opcode == "icmp" and (test := "".join(words[-1:])) not in COMPARISONS:
                raise InputError(f"unknown comparison '{test[:40]}'")
            first = cursor.typed()
            cursor.expect(",")
            type_, operands = first.type, [first, Typed(first.type, cursor.value(first.type))]
        case _:
            is_float = opcode.startswith("f") or opcode.endswith("fp")
            raise UnsupportedError("floating-point arithmetic" if is_float else f"'{opcode[:40]}'")
    if opcode in ("atomicrmw", "cmpxchg") or (opcode in _ORDERED and "atomic" in words):
        scope = cursor.scope()
        words += _orderings(cursor, opcode)
    elif cursor.next in (*ORDERINGS, "syncscope"):
        raise InputError(f"this {opcode} has an ordering, but is not atomic")
    return step._replace(type=type_, operands=tuple(operands), words=tuple(words), scope=scope)


def _more_operands(cursor: Cursor) -> list[Typed]:
    operands = []
    while cursor.accept(",") and cursor.next != "align" and not cursor.next.startswith("!"):
        operands.append(cursor.typed())
    return operands


def _member_operands(cursor: Cursor, values: int) -> list[Typed]:
    """The values are followed by the numbers of a member."""
    operands = [cursor.typed()]
    while cursor.accept(",") and not cursor.next.startswith("!"):
        is_value = len(operands) < values
        operands.append(cursor.typed() if is_value else Typed(VOID, cursor.number()))
    if len(operands) <= values:
        raise InputError("expected the number of a member")
    return operands


def _orderings(cursor: Cursor, opcode: str) -> tuple[str, ...]:
    found = []
    for what, invalid in _ORDERED[opcode]:
        if (word := cursor.next) not in ORDERINGS:
            hint = suggestion(word, ORDERINGS)
            raise InputError(f"expected an ordering, found '{word[:40]}'{hint}")
        if word in invalid:
            raise InputError(f"{what} cannot be {word}")
        found.append(cursor.take())
    return tuple(found)


def _finish(cursor: Cursor) -> None:
    """Only an alignment and metadata may follow the operands."""
    cursor.accept(",")
    if cursor.accept("align"):
        cursor.number()
        cursor.accept(",")
    if cursor.next and not cursor.next.startswith("!"):
        raise InputError(f"expected the end of the instruction, found '{cursor.next[:40]}'")


def _with_labels(cursor: Cursor, step: Step) -> Step:
    operands, labels = list[Typed](), list[str]()
    if step.opcode == "phi":
        step = step._replace(type=cursor.type())
        while cursor.accept("["):
            operands.append(Typed(step.type, cursor.value(step.type)))
            cursor.expect(",")
            labels.append(name_of(cursor.take()))
            cursor.expect("]")
            cursor.accept(",")
    while cursor.next and not cursor.next.startswith("!"):
        if cursor.accept("label"):
            labels.append(name_of(cursor.take()))
        elif not cursor.accept(",", "[", "]"):
            operands.append(cursor.typed())
    if not _fits(step.opcode, operands, labels):
        raise InputError(f"this {step.opcode} has the wrong number of labels")
    return step._replace(operands=tuple(operands), words=tuple(labels))


def _fits(opcode: str, operands: Sequence[Typed], labels: Sequence[str]) -> bool:
    if opcode == "br":
        return len(operands) <= 1 and len(labels) == len(operands) + 1
    return len(labels) == len(operands) > 0
