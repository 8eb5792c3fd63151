"""nvlitmus' .test files: PTX programs with named expectations, and tables of them."""

from __future__ import annotations

from relmodel.base.errors import RelmodelError
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.gpu.nvlitmus.parser import read_test
from relmodel.formats.gpu.nvlitmus.template import instances
from relmodel.formats.gpu.ptx import ARCHITECTURE
from relmodel.program.litmus import Test

__all__ = ["ARCHITECTURE", "parse"]


def parse(source: Source, _: Options) -> list[Test | RelmodelError]:
    """Return one test, or one for each row of a template."""
    stem = source.test_name
    found: list[Test | RelmodelError] = []
    for instance in instances(source):
        try:
            found.append(read_test(instance, stem))
        except RelmodelError as error:
            found.append(instance.blame(error))
    return found
