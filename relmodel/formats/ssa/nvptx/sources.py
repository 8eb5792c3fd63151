"""The lines of CUDA or Python that instructions come from."""

from __future__ import annotations

import os
from functools import cache

from relmodel.base.limits import LINE_LENGTH
from relmodel.base.source import Source, Span
from relmodel.events.traces import Site
from relmodel.formats.ssa.nvptx.syntax import Instruction, Module
from relmodel.formats.ssa.originals import Original, original


class Sources:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._file = cache(self._read)

    def site(self, instruction: Instruction) -> Site:
        """Of inlined calls, take the innermost that is in the file of the function itself."""
        known = [x for x in instruction.locations if x[1] and x[0] in self._module.files]
        own = next((x for x in known if x[0] == known[-1][0]), None)
        span = own and self._span(*own, instruction.text)
        return Site(span or instruction.span, instruction.span, instruction.text)

    def _span(self, file: int, line: int, column: int, text: str) -> Span | None:
        found = self._file(self._module.files[file])
        if span := found and found.at(line, column):
            return span
        if line > LINE_LENGTH:
            return None
        # Without the file, the instruction stands in for its line.
        return Source(self._module.files[file], "\n" * (line - 1) + text).at(line - 1)

    def _read(self, name: str) -> Original | None:
        folder = os.path.dirname(self._module.source.name)
        return original(os.path.join(folder, name), os.path.join(folder, os.path.basename(name)))
