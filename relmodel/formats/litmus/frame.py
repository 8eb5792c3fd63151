"""The outline of a .litmus file: header, initial state, code and final condition."""

from __future__ import annotations

import re
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.source import Source, Span
from relmodel.base.tokens import blank_comments
from relmodel.formats.litmus.variants import refuse_unsupported

#: `<<` opens one at the start of a line. Written `^<<`, it would make the search much slower.
_COMMENTS = re.compile(r'"[^"\n]*"|\(\*|/\*|//|<(?<![^\n]<)<')
_NAME = re.compile(r"\s*\S+[ \t]*([^\s{]*)")
_STRING_OR_SETTING = r'"[^"]*"|\n[ \t]*([\w.-]+)[ \t]*=([^\n]*)'
#: A brace in a string or in a setting does not start the initial state.
_HEADER = re.compile(rf'(?:{_STRING_OR_SETTING}|[^{{"\n]+|["\n])*')
#: A variable or a label may be called `observed`, so that keyword has to start a row.
_FINAL = re.compile(
    r"""(?: (?:~\s*)? \b(?:exists|forall|locations|filter|final) | (?<=[;\n]) [ \t]* [Oo]bserved )
        \b (?!\s*[:=,\])])""",
    re.VERBOSE,
)


class Frame(NamedTuple):
    source: Source
    #: The source's text with comments blanked. The slices below are of it.
    text: str
    name: str
    #: Each in lower case, with its place.
    variants: dict[str, Span]
    header: slice
    init: slice
    code: slice
    final: slice

    def setting(self, key: str, default: str = "") -> str:
        """Return the value in the header's last line `Key=value`, in whichever case the key is."""
        line = self._line(key)
        return line[2].strip() if line else default

    def setting_position(self, key: str) -> Span:
        line = self._line(key)
        return self.source.at(line.end(2) - len(line[2].lstrip()) if line else 0)

    def _line(self, key: str) -> re.Match[str] | None:
        lines = _settings(self.text, self.header, key.lower())
        return lines[-1] if lines else None


def _settings(text: str, header: slice, key: str) -> list[re.Match[str]]:
    if key not in text[header].lower():
        return []
    lines = re.compile(_STRING_OR_SETTING).finditer(text, header.start, header.stop)
    return [line for line in lines if line[1] and line[1].lower() == key]


def _without_comments(source: Source) -> str:
    text = source.text
    if "(*" not in text and "/*" not in text and "//" not in text and "<<" not in text:
        return text
    try:
        return blank_comments(source, _COMMENTS)
    except InputError as unclosed:
        # herd7 skips whatever comes before the initial state, and published tests rely on that.
        start = unclosed.span.offset if unclosed.span else 0
        if text.find("{") < start:
            raise
        text = text[:start] + "  " + text[start + 2 :]
        return blank_comments(source._replace(text=text), _COMMENTS)


def read_frame(source: Source, text: str | None = None) -> Frame:
    """`text` is the source without comments, for a format whose comments are unusual."""
    text = _without_comments(source) if text is None else text
    named = _NAME.match(text)
    if not named or not named[1]:
        raise InputError("expected the test's name", source.at(named.end() if named else 0))
    skipped = _HEADER.match(text, named.end())
    assert skipped
    header = slice(*skipped.span())
    variants = _variants(source, text, header)
    if header.stop == len(text):
        raise InputError("expected the initial state, in { }", source.at(header.start))
    if (closing := _closing_brace(text, header.stop)) < 0:
        raise InputError("the initial state is never closed", source.at(header.stop))
    end = _final_start(text, closing + 1)
    name = named[1].removesuffix(".litmus")
    init, code = slice(header.stop + 1, closing), slice(closing + 1, end)
    return Frame(source, text, name, variants, header, init, code, slice(end, len(text)))


def _variants(source: Source, text: str, header: slice) -> dict[str, Span]:
    variants = {}
    for line in _settings(text, header, "variant"):
        for word in re.finditer(r"[^\s,]+", line[2]):
            variants[word[0].lower()] = span = source.at(line.start(2) + word.start())
            refuse_unsupported(word[0], span)
    return variants


def _closing_brace(text: str, opening: int) -> int:
    """Return -1 if there is none. Each brace that opens on the way needs one more that closes."""
    closing = opening
    while opening >= 0:
        if (closing := text.find("}", closing + 1)) < 0:
            return closing
        opening = text.find("{", opening + 1, closing)
    return closing


def _final_start(text: str, start: int) -> int:
    # Plain searches are far quicker than the pattern, which only confirms what they find.
    first = len(text)
    for word in ("exists", "forall", "locations", "filter", "final", "bserved"):
        if (place := text.find(word, start, first)) >= 0:
            first = place
    match = _FINAL.search(text, max(start, text.rfind("\n", 0, first)))
    return match.start() if match else len(text)


def stated_bound(frame: Frame) -> int | None:
    if not (turns := frame.setting("unroll")):
        return None
    if not re.fullmatch("[0-9]{1,9}", turns):
        raise InputError("expected a number for Unroll", frame.setting_position("unroll"))
    return int(turns)
