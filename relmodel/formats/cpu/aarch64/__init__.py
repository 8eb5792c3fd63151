"""AArch64. A test is read by `system` if it may fault, or uses vectors or addresses of code."""

from __future__ import annotations

import re
from contextlib import suppress

from relmodel.base.errors import UnsupportedError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.cpu.aarch64 import plain
from relmodel.formats.cpu.aarch64.names import ARCHITECTURE
from relmodel.formats.litmus.columns import read_test
from relmodel.formats.litmus.frame import Frame, read_frame
from relmodel.formats.litmus.variants import FEATURES
from relmodel.program.litmus import Test

__all__ = ["ARCHITECTURE", "parse"]

_HANDLER = re.compile(r"\bP[0-9]+\.F\b")
_FAULT = re.compile(r"\b[fF]ault\s*\(")


def _looks_plain(frame: Frame, options: Options) -> bool:
    text = frame.text
    if not FEATURES.keys().isdisjoint([*frame.variants, *options.variants]):
        return False
    if ".F" in text and _HANDLER.search(text, frame.code.start):
        return False
    return not ("ault" in text and _FAULT.search(text, frame.final.start))


def _speculating(frame: Frame, options: Options) -> Test:
    from relmodel.formats.cpu.speculation import with_speculation

    if FEATURES.keys() & {*frame.variants, *options.variants} == {"deps"}:
        with suppress(plain.NotPlainError):
            return with_speculation(read_test(frame, ARCHITECTURE, plain.SYNTAX, plain.lower))
    raise UnsupportedError("the variant deps with system instructions or the addresses of code")


def parse(source: Source, options: Options) -> list[Test]:
    frame = read_frame(source)
    if "deps" in frame.variants or "deps" in options.variants:
        return [_speculating(frame, options)]
    if _looks_plain(frame, options):
        with suppress(plain.NotPlainError):
            return [read_test(frame, ARCHITECTURE, plain.SYNTAX, plain.lower)]
    from relmodel.formats.cpu.aarch64.system import reader  # most tests do not need it

    return [reader.read(frame, options)]
