"""herd7's options that pick tests by their names, and that say what is expected of each."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from relmodel import formats
from relmodel.base import files
from relmodel.base.errors import InputError
from relmodel.base.source import Source, Span, words
from relmodel.engine.outcome import Failure
from relmodel.program.litmus import Quantifier, Test
from relmodel.running.loading import Item, TestLike, parsed, read_items

KEYS = ("names", "oknames", "excl", "nonames", "kinds")

_ROW = re.compile(r'^[ \t]*([^\s#%]+)[ \t]*"?([^\s#%"]*)', re.MULTILINE)
#: None leaves a test's condition as it is.
_KINDS = {
    **dict.fromkeys(("Allow", "Allowed"), Quantifier.EXISTS),
    **dict.fromkeys(("Forbid", "Forbidden"), Quantifier.NOT_EXISTS),
    **dict.fromkeys(("Require", "Required"), Quantifier.FORALL),
    **dict.fromkeys(("", "Unknown", "???", "---"), None),
}


@dataclass(frozen=True)
class Selection:
    #: None stands for every name.
    wanted: frozenset[str] | None = None
    excluded: frozenset[str] = frozenset()
    kinds: Mapping[str, Quantifier | None] = field(default_factory=dict)

    def with_option(self, key: str, value: str, span: Span | None) -> Selection:
        """Add one of `KEYS`. Its value is a list of names, or else a file."""
        if key == "kinds":
            # As in herd7, the first file that has a name counts.
            return replace(self, kinds={**_kinds(files.read(value, span)), **self.kinds})
        if key in ("oknames", "nonames"):
            if not (names := words([value])):
                return self  # As in herd7, an empty list leaves out no test.
        else:
            names = [row[1] for row in _ROW.finditer(files.read(value, span).text)]
        if key in ("excl", "nonames"):
            return replace(self, excluded=self.excluded.union(names))
        return replace(self, wanted=frozenset(names).union(self.wanted or ()))

    @property
    def is_given(self) -> bool:
        return self != Selection()

    def _has(self, name: str) -> bool:
        return name not in self.excluded and (self.wanted is None or name in self.wanted)

    def of(self, tests: Iterable[TestLike], reading: formats.Options) -> Iterator[Item]:
        """Yield the selected tests. A file that is left out by its header is not read further."""
        for item in read_items(tests):
            name = formats.header_name(item) if isinstance(item, Source) else None
            if name and name not in self.kinds:
                yield from [item] if self._has(name) else []
            elif not name or self._has(name):
                for test in parsed([item], reading):
                    if isinstance(test, Failure):
                        yield test
                    elif self._has(test.name):
                        yield self._of_its_kind(test)

    def _of_its_kind(self, test: Test) -> Test:
        if not (kind := self.kinds.get(test.name)):
            return test
        conditions = [
            replace(x, quantifier=kind, text=x.text.replace(x.quantifier.value, kind.value, 1))
            for x in test.conditions
        ]
        return replace(test, conditions=conditions)


def _kinds(source: Source) -> dict[str, Quantifier | None]:
    kinds = {}
    for row in _ROW.finditer(source.text):
        if row[2] not in _KINDS:
            message = f"expected Allow, Forbid or Require, found '{row[2]}'"
            raise InputError(message, source.at(row.start(2)))
        kinds[row[1]] = _KINDS[row[2]]
    return kinds
