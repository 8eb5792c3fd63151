"""The small changes to a model's text that a test ought to notice."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from relmodel.algebra.plan import Role
from relmodel.base.source import Source, Span
from relmodel.cat import syntax
from relmodel.cat.expression_parser import ExpressionParser
from relmodel.cat.unfold import Request
from relmodel.engine.model import all_nodes

#: The standard library, ours or herd7's: it builds candidates and names fences for all models.
_LIBRARY = re.compile(
    r"(stdlib|n?cos|cos(-no|-ok)?-opt|co-from-base|n?cross|enumerations|filters"
    r"|(aarch64|arm|mips|ppc|x86)?fences)\.cat|(cells|dartagnan|optace)\.inc"
)
#: What a token adds to the depth of brackets.
_DEPTH = {"(": 1, "[": 1, "{": 1, "begin": 1, "match": 1, ")": -1, "]": -1, "}": -1, "end": -1}


class Change(StrEnum):
    DROP_CHECK = "drop check"
    DROP_ARM = "drop arm"
    #: The operand of `&`, `*` or `[ ]` becomes everything.
    WIDEN = "widen"
    #: What `\\` subtracts becomes nothing.
    KEEP = "keep"


_CHANGES = {
    "|": Change.DROP_ARM,
    "\\": Change.KEEP,
    "&": Change.WIDEN,
    "*": Change.WIDEN,
    "[]": Change.WIDEN,
}


class Mutant(NamedTuple):
    #: The position that the parser gives the operand or the check. No two mutants share it.
    key: Span
    change: Change
    #: The name of the definition or the check that it is in.
    definition: str
    #: Where its text starts, and the offset at which that ends.
    start: Span
    end: int
    #: That text on one line, without comments.
    text: str


def changed_operands(operator: str, count: int) -> range:
    """Return the positions of the operands that have a mutant."""
    if operator not in _CHANGES:
        return range(0)
    return range(1 if operator == "\\" else 0, count)


def mutants_of(request: Request) -> list[Mutant]:
    """Return the mutants of a model's own files, in the order of their text."""
    texts: dict[Source, _Text] = {}
    found: dict[Span, Mutant] = {}
    for node in (*all_nodes(request), *request.defines):
        if not isinstance(node, syntax.Binding | syntax.Test | syntax.With):
            continue
        source = node.span.source
        if _is_standard(source) and source is not request.sources[-1]:
            continue
        if source not in texts:
            texts[source] = _Text(source, request.dartagnan)
        # A local definition comes after the one around it, and so has the last word.
        found |= {x.key: x for x in _inside(node, texts[source], request.skip)}
    files = list(texts)
    return sorted(found.values(), key=lambda x: (files.index(x.key.source), x.start.offset, -x.end))


def _is_standard(source: Source) -> bool:
    """A model's own file may have one of the library's names, such as fences.cat."""
    path = Path(source.name)
    return bool(_LIBRARY.fullmatch(path.name)) and path.with_name("stdlib.cat").is_file()


def _inside(
    node: syntax.Binding | syntax.Test | syntax.With, text: _Text, skipped: frozenset[str]
) -> Iterator[Mutant]:
    if isinstance(node, syntax.Test):
        if node.role is Role.ASSERTION or node.name in skipped:
            return
        name = node.name or f"{node.predicate.value}@{node.span.line}"
        yield Mutant(node.span, Change.DROP_CHECK, name, *text.extent(node))
    elif isinstance(node, syntax.With):
        name = node.name
    else:
        name = ", ".join(syntax.names_in(node.pattern))
    for part in syntax.nodes([node]):
        if isinstance(part, syntax.Operation):
            for operand in (part.args[i] for i in changed_operands(part.operator, len(part.args))):
                change = _CHANGES[part.operator]
                same = "_" if change is Change.WIDEN else "0"
                if not (isinstance(operand, syntax.Operation) and operand.operator == same):
                    yield Mutant(operand.span, change, name, *text.extent(operand))


class _Text:
    """A file's tokens. The parser keeps only one position for each node."""

    def __init__(self, source: Source, dartagnan: bool) -> None:
        tokens = ExpressionParser(source, dartagnan).tokens
        self._source, self._words = source, list(iter(tokens.take, ""))
        self._offsets = [tokens.span(i).offset for i in range(len(self._words))]
        self._indexes = {offset: i for i, offset in enumerate(self._offsets)}
        #: How deep in brackets the text is before each token, and after the last.
        self._depths = [0, *accumulate(_DEPTH.get(word, 0) for word in self._words)]

    def extent(self, node: object) -> tuple[Span, int, str]:
        """Return a node's start, end and text: from its first token to its last, with brackets."""
        spans = (part.span for part in syntax.nodes([node]))  # type: ignore[attr-defined]
        indexes: Sequence[int] = [self._indexes[span.offset] for span in spans]
        first, after = min(indexes), max(indexes) + 1
        if self._words[after - 1] == "^":
            after += 1  # The rest of ^-1.
        outermost = min(self._depths[first : after + 1])
        while self._depths[first] > outermost:
            first -= 1
        while self._depths[after] > outermost:
            after += 1
        text, end = "", self._offsets[first]
        for i in range(first, after):
            # Whatever lies between two tokens becomes one space.
            text += " " * (self._offsets[i] > end) + self._words[i]
            end = self._offsets[i] + len(self._words[i])
        return self._source.at(self._offsets[first]), end, text
