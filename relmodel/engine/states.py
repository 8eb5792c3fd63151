"""Final states, and whether they meet a proposition."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping

from relmodel.base.memos import memo
from relmodel.program.expressions import Apply, Expr, Slot, Value, compute

State = tuple[Value, ...]


class Tabulated(Mapping[State, int]):
    """States with their counts, so many that it pays not to take them one by one."""

    @abstractmethod
    def counts_by(self, proposition: Expr) -> tuple[int, int]: ...

    @abstractmethod
    def lines(self, template: str) -> Iterator[str]:
        """Yield `template % state` for each state, in order."""


def listed_faults(atoms: Iterable[tuple[str, object]]) -> list[str]:
    """Return each fault that matches an atom of the condition, then the atoms that have none."""
    matches = {label: str(value) for label, value in atoms}
    taken = {fault for text in matches.values() if text != "0" for fault in text.split()}
    unmatched = (f"~{label}" for label, text in matches.items() if text == "0")
    return [f"{x};" for x in (*sorted(taken), *unmatched)]


def rank(value: Value) -> tuple[bool, int, str]:
    """Numbers come first, in order, and then other values by their text."""
    return (False, value, "") if isinstance(value, int) else (True, 0, str(value))


def counts_by(states: Mapping[State, int], proposition: Expr) -> tuple[int, int]:
    """Return how many executions meet a proposition, and how many do not."""
    if isinstance(states, Tabulated):
        return states.counts_by(proposition)
    positive = sum(map(states.__getitem__, _meeting(states, proposition)))
    return positive, sum(states.values()) - positive


@memo(1 << 13)
def satisfies(state: State, proposition: Expr) -> bool:
    return bool(_meeting([state], proposition))


def _meeting(states: Collection[State], proposition: Expr) -> Collection[State]:
    """Each part of a proposition is asked only about the states that are still open."""
    if type(proposition) is Apply:
        name, args = proposition.name, proposition.args
        if name == "==" and type(args[0]) is Slot and type(args[1]) is int:
            place, wanted = args[0].number, args[1]
            return [state for state in states if state[place] == wanted]
        if name == "and":
            for part in args:
                if not (states := _meeting(states, part)):
                    break
            return states
        if name == "or":
            met: set[State] = set()
            for part in args:
                if found := _meeting(states, part):
                    met.update(found)
                    states = [state for state in states if state not in met]
            return met
        if name == "not" and type(args[0]) is Apply and args[0].name in ("and", "or"):
            return set(states).difference(_meeting(states, args[0]))
    return [state for state in states if _value(state, proposition) != 0]


def _value(state: State, expr: Expr) -> Value:
    if type(expr) is not Apply:
        return state[expr.number] if type(expr) is Slot else expr  # type: ignore[return-value]
    if expr.name in ("and", "or"):
        return satisfies(state, expr)
    return compute(expr.name, tuple(_value(state, arg) for arg in expr.args))
