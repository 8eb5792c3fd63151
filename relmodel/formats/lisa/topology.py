"""The `scopes:` and `regions:` lines that follow a LISA test's code."""

from __future__ import annotations

import re
from collections.abc import Hashable
from itertools import count

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.tokens import Tokens
from relmodel.formats.lisa.bell import Bell
from relmodel.formats.litmus.frame import Frame

_KEYWORDS = ("scopes", "regions", "levels")
START = re.compile(rf"(?<![\w-])(?:{'|'.join(_KEYWORDS)})\s*:")
_TOKEN = re.compile(r"[\w/-]+|\S")
_THREAD = re.compile(r"P?([0-9]{1,6})").fullmatch

#: The scopes around a thread, outermost first, each with the number of its instance.
Enclosing = tuple[tuple[str, Hashable], ...]


class Topology:
    """Without a bell file the lines are read, but no model can refer to what they name."""

    def __init__(self, frame: Frame, start: int, threads: int, bell: Bell | None) -> None:
        self.scopes: dict[int, Enclosing] = {}
        self.regions: dict[str, frozenset[str]] = {}
        self._tokens = tokens = Tokens(frame.source, _TOKEN, frame.text, start, frame.code.stop)
        self._threads, self._bell, self._instances = threads, bell, count()
        self._wider = bell.wider if bell else {}
        while tokens.next:
            if tokens.next == "levels":
                raise UnsupportedError("level trees", tokens.span())
            if tokens.next not in _KEYWORDS:
                raise tokens.expected("'scopes:', 'regions:' or the final condition")
            read = self._forest if tokens.take() == "scopes" else self._regions
            tokens.expect(":")
            read()
            tokens.accept(";")
        if bell and "scopes" in bell.enums and not self.scopes:
            # Every scope would be empty, and the model's answer meaningless.
            message = "the bell file declares scopes, so the test needs a 'scopes:' line here"
            raise InputError(message, frame.source.at(start))

    def _declared(self, enum: str) -> str:
        tokens = self._tokens
        if not tokens.next[:1].isalpha():
            raise tokens.expected("a name")
        if self._bell and tokens.next not in (known := self._bell.enums.get(enum, ())):
            message = f"'{tokens.next}' is not among the bell file's {enum}"
            raise InputError(message + suggestion(tokens.next, known), tokens.span())
        return tokens.take()

    def _regions(self) -> None:
        tokens = self._tokens
        while tokens.next and tokens.next not in _KEYWORDS:
            variable = tokens.take()
            tokens.expect(":")
            tags = {f"'{self._declared('regions')}"}
            while tokens.next not in ("", ",", ";", *_KEYWORDS):
                tags.add(f"'{self._declared('regions')}")
            self.regions[variable] = frozenset(tags).union(self.regions.get(variable, ()))
            if not tokens.accept(","):
                break

    def _forest(self) -> None:
        root: Enclosing = ()
        if self._bell:
            widest = [x for x in self._bell.enums.get("scopes", ()) if x not in self._wider]
            if len(widest) != 1:
                message = "the bell file must order its scopes under one, with wider or narrower"
                raise InputError(message, self._tokens.span())
            root = ((widest[0], next(self._instances)),)
        self._tree(root, first=True)
        while self._tokens.next == "(":
            self._tree(root)

    def _tree(self, around: Enclosing, *, first: bool = False) -> None:
        tokens = self._tokens
        tokens.expect("(")
        scope = self._declared("scopes")
        if not (first and around and around[-1][0] == scope):
            around = self._down_to(scope, around)
        with tokens:
            while not tokens.accept(")"):
                if tokens.next == "(":
                    self._tree(around)
                else:
                    self._thread(around)

    def _down_to(self, scope: str, around: Enclosing) -> Enclosing:
        """Add a new instance of `scope`, and of each scope that the tree skips on the way."""
        chain = [scope]
        while self._bell and (wider := self._wider.get(chain[-1])) != around[-1][0]:
            if wider is None or wider in chain:
                message = f"the bell file does not put {scope} inside {around[-1][0]}"
                raise InputError(message, self._tokens.span(self._tokens.index - 1))
            chain.append(wider)
        return (*around, *((name, next(self._instances)) for name in chain[::-1]))

    def _thread(self, around: Enclosing) -> None:
        tokens = self._tokens
        match = _THREAD(tokens.next)
        if not match:
            raise tokens.expected("a thread, '(' or ')'")
        thread = int(match[1])
        if thread >= self._threads:
            raise InputError(f"there is no thread {thread}", tokens.span())
        if thread in self.scopes:
            raise InputError(f"P{thread} is in the scope tree twice", tokens.span())
        # A thread is alone in each scope below the one that it is listed in.
        while below := [x for x, wide in self._wider.items() if wide == around[-1][0]]:
            if below[1:]:
                message = f"say whether P{thread} is in {' or '.join(below)}"
                raise InputError(message, tokens.span())
            around = self._down_to(below[0], around)
        tokens.take()
        self.scopes[thread] = tuple((f"'{name}", instance) for name, instance in around)
