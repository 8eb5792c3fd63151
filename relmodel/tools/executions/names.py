"""Making names distinct: SB, SB#2, SB#3."""

from __future__ import annotations

from collections.abc import Callable


class Names:
    """Two names are the same if their keys are."""

    def __init__(self, mark: str = "#", key: Callable[[str], str] = str) -> None:
        self._mark, self._key = mark, key
        #: For each name that is taken, the last number that was put after it, or 1.
        self._numbers: dict[str, int] = {}

    def fresh(self, name: str) -> str:
        key, found = self._key(name), name
        while self._key(found) in self._numbers:
            self._numbers[key] += 1
            found = f"{name}{self._mark}{self._numbers[key]}"
        self._numbers[self._key(found)] = 1
        return found
