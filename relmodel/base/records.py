"""Immutable records, for the modules that every command imports."""

from __future__ import annotations

from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True)
class Record:
    """Like a frozen dataclass, which takes fifty times as long to define as it compiles code.

    Every field is given, by position. Unlike a NamedTuple, a record is no tuple, and equals only
    records of its own class.
    """

    __match_args__: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls.__match_args__ += tuple(cls.__annotations__)  # type: ignore[misc]

    def __init__(self, *fields: Any) -> None:
        for i, name in enumerate(self.__match_args__):
            setattr(self, name, fields[i])

    def fields(self) -> tuple[Any, ...]:
        return tuple(vars(self).values())

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.fields())

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.fields()}"
