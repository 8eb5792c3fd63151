"""Recorded executions: a table with a row for each event of one run of a simulator or a chip.

Each read assumes the value that it saw, so the candidates are the ways in which the run could have
come about.
"""

from __future__ import annotations

from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.recorded.names import ARCHITECTURE
from relmodel.formats.recorded.run import Run
from relmodel.program.litmus import Test

__all__ = ["ARCHITECTURE", "parse"]


def parse(source: Source, _: Options) -> list[Test]:
    return [Run(source).test()]
