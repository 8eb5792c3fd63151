"""Reading users' files, and finding the ones that ship with relmodel."""

from __future__ import annotations

import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from relmodel.base import inputs, limits
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.source import Source, Span

PathLike = str | os.PathLike[str]

_OVERLONG = re.compile(
    rf"^(?P<line>.{{{limits.LINE_LENGTH + 1}}})|\b\w{{{limits.WORD_LENGTH + 1}}}", re.MULTILINE
)


def read(path: PathLike | Source, span: Span | None = None) -> Source:
    """Read a file, unless it is text already; `span` is the place that named it."""
    if isinstance(path, Source):
        return path
    name = os.fspath(path)
    try:
        with open(name, "rb", buffering=0) as stream:
            return read_stream(stream, name)
    except (OSError, ValueError) as error:
        inputs.note_sought(name)
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"cannot read {name}: {reason}", span) from None


def read_stream(stream: BinaryIO, name: str) -> Source:
    with suppress(io.UnsupportedOperation):  # a stream that is no file
        inputs.note(name, stream.fileno())
    data = bytearray()
    while block := stream.read(2**16):
        data += block
        if len(data) > limits.FILE_BYTES:
            raise UnsupportedError(f"{name} is larger than {limits.FILE_BYTES // 2**20} MiB")
    source = from_text(data.decode("utf-8", errors="replace"), name)
    if "\0" in source.text:
        span = source.at(source.text.index("\0"))
        raise InputError("the file holds NUL bytes; save it as UTF-8 text", span)
    return source


def from_text(text: str, name: str) -> Source:
    """Return text as the parsers expect it, whichever editor it came from."""
    # Web pages indent and align with no-break spaces.
    text = text.removeprefix("\ufeff").replace("\xa0", " ")
    source = Source(name, io.StringIO(text, newline=None).read())
    if len(text) > limits.WORD_LENGTH and (match := _OVERLONG.search(source.text)):
        message = f"a {match.lastgroup or 'word'} of more than {len(match[0]) - 1} characters"
        raise UnsupportedError(message, source.at(match.start()))
    return source


def bundled(folder: str) -> Path:
    """Return the `cat` or `litmus` folder: inside the package in a wheel, else beside it."""
    package = Path(__file__).parents[1]
    installed = package / "bundled"
    return (installed if installed.is_dir() else package.parent) / folder


def copy_examples(folder: PathLike) -> tuple[list[Path], list[Path]]:
    """Copy out the bundled files. Return those written, and the different ones left in place."""
    written, kept = [], []
    for name in ("cat", "litmus"):
        for original in sorted(path for path in bundled(name).rglob("*") if path.is_file()):
            copy = Path(folder, name, original.relative_to(bundled(name)))
            if not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(original.read_bytes())
                written.append(copy)
            elif copy.read_bytes() != original.read_bytes():
                kept.append(copy)
    return written, kept
