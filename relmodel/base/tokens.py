"""The tokenizer that the hand-written parsers share."""

from __future__ import annotations

import re

from relmodel.base import limits
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source, Span

END = ""


class Tokens:
    """A cursor over the matches of `pattern`, which should match any stray character too.

    If the pattern has a group, that is the token, so the pattern can skip spaces in one step.
    """

    def __init__(
        self, source: Source, pattern: re.Pattern[str], text: str, start: int = 0, end: int = -1
    ) -> None:
        """`text` is the source's text with its comments blanked."""
        self.source = source
        self._scan = (pattern, text, start, len(text) if end < 0 else end)
        self.words: list[str] = [*pattern.findall(*self._scan[1:]), END, END, END]
        self._offsets: list[int] = []
        self._depth = 0
        self.index = 0
        self.next = self.words[0]

    def peek(self, ahead: int) -> str:
        return self.words[self.index + ahead]

    def take(self) -> str:
        word = self.next
        if word:
            self.index += 1
            self.next = self.words[self.index]
        return word

    def seek(self, index: int) -> None:
        self.index = index
        self.next = self.words[index]

    def accept(self, word: str) -> bool:
        if self.next != word:
            return False
        self.index += 1
        self.next = self.words[self.index]
        return True

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self.expected(f"'{word}'")

    def span(self, index: int | None = None) -> Span:
        """Return the position of a token, by default the next one."""
        if not self._offsets:
            pattern, text, start, end = self._scan
            self._offsets = [x.start(x.lastindex or 0) for x in pattern.finditer(text, start, end)]
            self._offsets.append(start + len(text[start:end].rstrip()))
        return Span(self.source, self._offsets[self.index if index is None else index])

    def expected(self, what: str) -> InputError:
        found = f"'{self.next[:40]}'" if self.next else "the end"
        return InputError(f"expected {what}, found {found}", self.span())

    def __enter__(self) -> None:
        """Enter one level of nesting."""
        self._depth += 1
        if self._depth > limits.NESTING:
            raise UnsupportedError(f"nested more than {limits.NESTING} deep", self.span())

    def __exit__(self, *_: object) -> None:
        self._depth -= 1


_CLOSERS = {"(*": "*)", "/*": "*/", "<<": ">>"}
_PARENTHESISED = re.compile(r"\(\*|\*\)")


def blank_comments(source: Source, openers: re.Pattern[str], *, nesting: bool = True) -> str:
    """Return the text with spaces for its comments, so that offsets stay true.

    `openers` matches `(*`, `/*`, `<<`, the marks of line comments, and whole strings, which stay.
    """
    comments, end = [], 0
    while match := openers.search(source.text, end):
        end = match.end()
        if match[0][0] != '"':
            end = comment_end(source, match, nesting=nesting)
            comments.append((match.start(), end))
    return blanked(source.text, comments)


def comment_end(source: Source, opener: re.Match[str], *, nesting: bool = True) -> int:
    text, start = source.text, opener.start()
    if opener[0] == "(*" and nesting:
        end = _nested_end(text, start)
    elif closer := _CLOSERS.get(opener[0]):
        end = text.find(closer, opener.end())
        end += len(closer) if end >= 0 else 0
    else:
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
    if end < 0:
        raise InputError("this comment is never closed", source.at(start))
    return end


def blanked(text: str, stretches: list[tuple[int, int]]) -> str:
    """Return the text with spaces from each start to its end. Line breaks stay."""
    pieces, done = list[str](), 0
    for start, end in stretches:
        blanks = [" " * len(line) for line in text[start:end].split("\n")]
        pieces += (text[done:start], "\n".join(blanks))
        done = end
    return "".join([*pieces, text[done:]])


def _nested_end(text: str, start: int) -> int:
    depth = 0
    for match in _PARENTHESISED.finditer(text, start):
        depth += 1 if match[0] == "(*" else -1
        if not depth:
            return match.end()
    return -1


def single_spaced(instruction: str, span: Span | None = None) -> str:
    """Also refuse a very long one, on which the formats' patterns would backtrack for minutes."""
    text = " ".join(instruction.split())
    if len(text) > limits.WORD_LENGTH:
        raise UnsupportedError(f"an instruction of more than {limits.WORD_LENGTH} characters", span)
    return text


def integer(word: str) -> int | None:
    """Return the value of a decimal, hexadecimal or binary numeral, if `word` is one."""
    if not _NUMERAL.fullmatch(word):
        return None
    return int(word, 10 if word.lstrip("+-").isdigit() else 0)


_NUMERAL = re.compile(r"[-+]?(?:[0-9]{1,40}|0[xX][0-9a-fA-F]{1,32}|0[bB][01]{1,128})")
