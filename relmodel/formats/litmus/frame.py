"""The outline of a .litmus file: header, initial state, code and final condition."""

from __future__ import annotations

import re
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.source import Source, Span
from relmodel.base.tokens import blank_comments
from relmodel.formats.litmus.variants import refuse_unsupported

COMMENTS = re.compile(r'"[^"\n]*"|\(\*|/\*|//|^<<', re.MULTILINE)
_HEADER = re.compile(r"\s*\S+[ \t]*([^\s{]*)")
_INIT = re.compile(r'"[^"]*"|^[ \t]*([\w.-]+)[ \t]*=([^\n]*)|\{', re.MULTILINE)
_VARIANT = re.compile(r"[^\s,]+")
_BRACE = re.compile(r"[{}]")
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
    #: The `Key=value` lines before the initial state, with keys in lower case.
    info: dict[str, str]
    #: Each in lower case, with its place.
    variants: dict[str, Span]
    init: slice
    code: slice
    final: slice


def _without_comments(source: Source) -> str:
    try:
        return blank_comments(source, COMMENTS)
    except InputError as unclosed:
        # herd7 skips whatever comes before the initial state, and published tests rely on that.
        start = unclosed.span.offset if unclosed.span else 0
        if source.text.find("{") < start:
            raise
        text = source.text[:start] + "  " + source.text[start + 2 :]
        return blank_comments(source._replace(text=text), COMMENTS)


def read_frame(source: Source, text: str | None = None) -> Frame:
    """`text` is the source without comments, for a format whose comments are unusual."""
    text = _without_comments(source) if text is None else text
    header = _HEADER.match(text)
    if not header or not header[1]:
        raise InputError("expected the test's name", source.at(header.end() if header else 0))
    info, variants = {}, dict[str, Span]()
    for match in _INIT.finditer(text, header.end()):
        if match[0] == "{":
            break
        if match[1]:
            info[match[1].lower()] = match[2].strip()
            if match[1].lower() == "variant":
                variants |= _variants(match, source)
    else:
        raise InputError("expected the initial state, in { }", source.at(header.end()))
    depth = 0
    for brace in _BRACE.finditer(text, match.start()):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            break
    else:
        raise InputError("the initial state is never closed", source.at(match.start()))
    end = _final_start(text, brace.end())
    name = header[1].removesuffix(".litmus")
    init, code = slice(match.end(), brace.start()), slice(brace.end(), end)
    return Frame(source, text, name, info, variants, init, code, slice(end, len(text)))


def _variants(line: re.Match[str], source: Source) -> dict[str, Span]:
    variants = {}
    for word in _VARIANT.finditer(line.string, *line.span(2)):
        variants[word[0].lower()] = span = source.at(word.start())
        refuse_unsupported(word[0], span)
    return variants


def _final_start(text: str, start: int) -> int:
    # Plain searches are far quicker than the pattern, which only confirms what they find.
    places = (text.find(word, start) for word in ("exists", "forall", "locations", "fi", "bserved"))
    first = min((place for place in places if place >= 0), default=len(text))
    match = _FINAL.search(text, max(start, text.rfind("\n", 0, first)))
    return match.start() if match else len(text)


def info_position(frame: Frame, key: str) -> Span:
    """Return where the value of a `Key=value` line starts."""
    found = re.search(rf"(?im)^[ \t]*{key}[ \t]*=[ \t]*", frame.text)
    return frame.source.at(found.end() if found else 0)


def stated_bound(frame: Frame) -> int | None:
    if (turns := frame.info.get("unroll")) is None:
        return None
    if not re.fullmatch("[0-9]{1,9}", turns):
        raise InputError("expected a number for Unroll", info_position(frame, "unroll"))
    return int(turns)
