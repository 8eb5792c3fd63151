"""clingo's syntax. Text from users' files enters a program only through these functions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from relmodel.base.errors import printable

#: Literals that must all hold.
Body = Sequence[str]

_INTEGERS = range(-(2**31) + 1, 2**31)


def comment(text: str) -> str:
    return f"% {printable(text)}"


def constant(value: object) -> str:
    """clingo's integers have 32 bits, so a wider one becomes a string, as an address does."""
    if isinstance(value, int) and value in _INTEGERS:
        return str(value)
    return '"' + re.sub(r'["\\]', r"\\\g<0>", printable(str(value))) + '"'


def atom(predicate: str, *arguments: object) -> str:
    return f"{predicate}({','.join(map(str, arguments))})"


def pool(predicate: str, rows: Iterable[Sequence[object]]) -> str:
    """In a head this stands for all of the rows, and in a body for any of them."""
    return f"{predicate}({'; '.join(','.join(map(str, row)) for row in rows)})"


def exactly_one(atoms: Iterable[str]) -> str:
    return f"{{ {'; '.join(atoms)} }} = 1"


def error(message: str) -> str:
    return atom("error", constant(message))


def rule(head: str, body: Body = ()) -> str:
    """With no head it is a constraint, and with no body a fact."""
    if head and not body:
        return f"{head}."
    return f"{head} :- {', '.join(body) or '#true'}.".lstrip()


class Identifiers:
    """Gives out predicates' names, each once."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = {"not", *reserved}
        self._suffixes: Counter[str] = Counter()

    def like(self, text: str) -> str:
        """Return the text as clingo can spell it, with a number if that name is in use."""
        name = stem = re.sub("[^a-z0-9]+", "_", text.lower().replace("@", " at ")).strip("_")
        if not stem[:1].isalpha():
            name = stem = f"p_{stem}"
        while name in self._taken:
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken.add(name)
        return name
