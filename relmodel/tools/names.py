"""The names that a model can use without defining them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from relmodel import formats
from relmodel.base import files
from relmodel.base.memos import one_run
from relmodel.cat import syntax
from relmodel.cat.parser import parse


class Name(NamedTuple):
    name: str
    kind: Literal["set", "relation", "library"]
    #: For a name that stdlib.cat defines, its definition.
    meaning: str


@one_run()
def predefined_names(architecture: str) -> list[Name]:
    """List an architecture's sets and relations, and then what stdlib.cat adds."""
    own = formats.architecture(architecture).names
    names = [Name(name, "set" if x.is_set else "relation", x.meaning) for name, x in own.items()]
    names.sort(key=lambda name: name.kind != "set")
    return names + [name for name in _library() if name.name not in own]


def _library() -> Iterator[Name]:
    source = files.read(files.bundled("cat") / "stdlib.cat")
    parts = [
        part
        for statement in parse(source).body
        if isinstance(statement, syntax.Let | syntax.Procedure)
        for part in (statement.bindings if isinstance(statement, syntax.Let) else [statement])
    ]
    for part in parts:
        # A definition runs to the next line that is not indented.
        text = re.split(r"\n(?![ \t])", source.text[part.span.offset :])[0]
        name = part.name if isinstance(part, syntax.Procedure) else str(part.pattern)
        yield Name(name, "library", " ".join(text.split()).removeprefix(f"{name} = "))
