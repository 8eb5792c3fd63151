"""A SATISFIABLE or NOSOLUTION line, whose predicate in Alloy becomes checks in cat."""

from __future__ import annotations

import re
from dataclasses import replace

from relmodel.base.errors import UnsupportedError
from relmodel.base.memos import memo
from relmodel.base.tokens import Tokens, integer
from relmodel.formats.gpu import vulkan
from relmodel.program.architecture import Architecture, Question
from relmodel.program.litmus import Condition, Quantifier, Test

QUANTIFIERS = {"SATISFIABLE": Quantifier.EXISTS, "NOSOLUTION": Quantifier.NOT_EXISTS}
TOKEN = re.compile(r"\w+|&&|\|\||[!<>]=|=[<>]|\S")

#: The fields of spirv.als that can be counted, in the words of the bundled model.
_RELATIONS = {
    "dr": "data-races",
    "rf": "rf",
    "fr": "from-read",
    "asmo": "smo",
    "mutordatom": "mutually-ordered",
    "rs": "[REL & ATOM] ; release-sequence",
    "hypors": "[W & ATOM] ; release-sequence",
    "sw": "sw",
    "hb": "hb",
    "locord": "location-order",
}
#: spirv.als has this among its facts, so it holds of inconsistent executions too.
_FACTS = frozenset({"scoped-order"})
_OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
#: A count of N becomes N nested calls in cat, which must stay within the limit on nesting.
_LARGEST_COUNT = 64

# Khronos has no initial writes, and an update is one event: its read stands for it.
# `rest` takes the first pair out of a relation, so a count is how often that can be done.
_COUNTING = r"""let stands-for = [_ \ (IW | range(rmw))] | rmw
let pairs(r) = stands-for ; r ; stands-for^-1
let rest(r) = r & (numbered-before^-1 ; r ; (_ * _) | r ; numbered-before)
"""


def expecting(test: Test, line: str, tokens: Tokens) -> Test:
    """Return a test of whether any execution meets the predicate of a line."""
    quantifier = QUANTIFIERS[tokens.take().upper()]
    no_chains = tokens.next.upper() == "NOCHAINS" and bool(tokens.take())
    predicate = _Predicate(tokens)
    text = " ".join(line.split())
    return replace(
        test,
        architecture=_asking(predicate.question()),
        conditions=[Condition(quantifier, 1, text, f"line {test.span.line}", expected=True)],
        variants=frozenset({"nochains"} if no_chains else ()),
        notes={"expectation": text},
    )


@memo(256)
def _asking(question: Question) -> Architecture:
    """Tests are checked in one batch only if they have the very same architecture."""
    return replace(vulkan.ARCHITECTURE, question=question)


class _Predicate:
    """A conjunction of `consistent[X]` and of bounds on the sizes of relations."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._consistent = False
        self._statements: list[str] = []
        if tokens.next:
            self._conjunction(negated=False)
        if tokens.next:
            raise self._refusal("'&&' or the end of the line")

    def question(self) -> Question:
        checks = _COUNTING + "".join(f"{statement}\n" for statement in self._statements)
        return Question(checks, None if self._consistent else _FACTS)

    def _refusal(self, wanted: str) -> UnsupportedError:
        error = self._tokens.expected(wanted)
        example = "consistent[X] && #dr=0"
        message = f"{error.message}; of Alloy, only predicates such as '{example}' are read"
        return UnsupportedError(message, error.span)

    def _conjunction(self, *, negated: bool) -> None:
        self._atom(negated=negated)
        while not negated and (self._tokens.accept("&&") or self._tokens.accept("and")):
            self._atom(negated=False)

    def _atom(self, *, negated: bool) -> None:
        tokens = self._tokens
        while tokens.accept("!") or tokens.accept("not"):
            negated = not negated
        if tokens.accept("("):
            with tokens:
                self._conjunction(negated=negated)
            if not tokens.accept(")"):
                raise self._refusal("')'")
        elif not negated and self._call("consistent"):
            self._consistent = True
        elif self._call("racefree"):
            self._bound("dr", ">" if negated else "=", 0)
        elif tokens.next in ("no", "some"):
            is_empty = (tokens.take() == "no") != negated
            self._bound(self._relation(), "=" if is_empty else ">", 0)
        elif tokens.accept("#"):
            self._comparison(negated=negated)
        else:
            raise self._refusal("a count" if negated else "consistent[X] or a count")

    def _call(self, name: str) -> bool:
        if not self._tokens.accept(name):
            return False
        for word in "[X]":
            self._tokens.expect(word)
        return True

    def _relation(self) -> str:
        tokens = self._tokens
        bracketed = tokens.accept("(")
        if tokens.accept("X"):
            tokens.expect(".")
        if tokens.next not in _RELATIONS:
            raise self._refusal(f"one of {', '.join(_RELATIONS)}")
        name = tokens.take()
        if bracketed and not tokens.accept(")"):
            raise self._refusal("')'")
        return name

    def _comparison(self, *, negated: bool) -> None:
        tokens, name = self._tokens, self._relation()
        sign, span = tokens.next.replace("=<", "<="), tokens.span()
        if sign not in _OPPOSITES:
            raise self._refusal("a comparison")
        tokens.take()
        count = integer(tokens.next)
        if count is None or count > _LARGEST_COUNT:
            raise self._refusal(f"a number up to {_LARGEST_COUNT}")
        tokens.take()
        sign = _OPPOSITES[sign] if negated else sign
        if sign == "!=" and count:
            raise UnsupportedError(f"a count other than {count}; ask with < and with >", span)
        self._bound(name, ">" if sign == "!=" else sign, count)

    def _bound(self, name: str, sign: str, count: int) -> None:
        least = {"=": count, ">=": count, ">": count + 1}.get(sign, 0)
        most = {"=": count, "<=": count, "<": count - 1}.get(sign)
        # Dartagnan's models have Khronos' own names.
        self._statements.append(f"let {name} = try {_RELATIONS[name]} with {name}")
        if least:
            self._statements.append(f"~empty {_beyond(name, least - 1)} as {name}-at-least-{least}")
        if most is not None and most < 0:
            self._statements.append(f"~empty 0 as {name}-below-0")
        elif most is not None:
            self._statements.append(f"empty {_beyond(name, most)} as {name}-at-most-{most}")


def _beyond(name: str, count: int) -> str:
    """Return an expression that is empty if a relation has at most `count` pairs."""
    return "rest(" * count + f"pairs({name})" + ")" * count
