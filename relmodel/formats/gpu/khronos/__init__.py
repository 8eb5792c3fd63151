"""The .test files of Khronos' Vulkan-MemoryModel, as its alloy/litmus.cpp reads them."""

from __future__ import annotations

import re
from dataclasses import replace

from relmodel.base.errors import RelmodelError
from relmodel.base.source import Source
from relmodel.base.tokens import Tokens, blank_comments
from relmodel.formats import Options
from relmodel.formats.gpu.khronos.expectations import QUANTIFIERS, TOKEN, expecting
from relmodel.formats.gpu.khronos.program import Program
from relmodel.formats.gpu.vulkan import ARCHITECTURE
from relmodel.program.litmus import Test

__all__ = ["ARCHITECTURE", "parse"]

_COMMENTS = re.compile(r"//|/\*")
_LINE = re.compile(r"(?=\S)(\w*)[^\n]*")


def parse(source: Source, options: Options) -> list[Test | RelmodelError]:
    """Return a test for each expectation, as each is about other executions."""
    text, program, expectations = blank_comments(source, _COMMENTS), Program(), []
    for line in _LINE.finditer(text):
        if line[1].upper() in QUANTIFIERS:
            expectations.append(line)
        else:
            program.read(line[0], source.at(line.start()))
    test = program.test(source.test_name, source.at(0))
    found: list[Test | RelmodelError] = []
    for number, line in enumerate(expectations, 1):
        numbered = replace(test, name=f"{test.name}.{number}", span=source.at(line.start()))
        try:
            asked = expecting(numbered, line[0], Tokens(source, TOKEN, text, *line.span()))
            if options.check_variant:
                for variant in asked.variants:
                    options.check_variant(variant, asked.span)
            found.append(asked)
        except RelmodelError as error:
            found.append(error)
    return found or [test]
