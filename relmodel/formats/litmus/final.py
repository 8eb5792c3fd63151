"""The end of a .litmus file: `locations`, `filter` and the condition."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.memos import Memo, memo
from relmodel.base.tokens import END, Tokens
from relmodel.formats.litmus.atoms import Atom, AtomReader, context_of, is_name, numbered
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.initial import Initial, Syntax
from relmodel.formats.litmus.types import read_type
from relmodel.program.expressions import Address, Expr, fold
from relmodel.program.litmus import FAULT, Condition, Observed, Quantifier

_TOKEN = re.compile(r'\w+:"[^"]*"|-?[\w%$][\w.]*|/\\|\\/|=>|[=!<>]=|<>|&&|\|\||\S', re.ASCII)
#: A part is printed in parentheses if it ranks below what it is in.
_IMPLIES, _OR, _AND, _ATOM = range(4)
#: The operator of each rank, and how it is printed.
_CONNECTIVES = {_OR: ("or", " \\/ "), _AND: ("and", " /\\ ")}

#: It becomes an expression once the places are numbered. A tuple is an operator and its operands.
_Tree: TypeAlias = "Atom | int | tuple[str, Sequence[_Tree]]"
#: A tree, its text, and its rank.
_Formula = tuple[_Tree, str, int]
_TRUE: _Formula = (1, "true", _ATOM)


class Final(NamedTuple):
    observed: list[Observed]
    shown: int
    condition: Condition
    filter: Expr


def _join(rank: int, parts: list[_Formula]) -> _Formula:
    if len(parts) == 1:
        return parts[0]
    name, sign = _CONNECTIVES[rank]
    trees, texts, ranks = zip(*parts, strict=True)
    if min(ranks) < rank:
        texts = tuple(text if own >= rank else f"({text})" for _, text, own in parts)
    return (name, trees), sign.join(texts), rank


def _expression(tree: _Tree, numbers: Mapping[str, int]) -> Expr:
    if isinstance(tree, Atom):
        return numbered(tree, *map(numbers.__getitem__, tree.places))
    if isinstance(tree, int):
        return tree
    name, operands = tree
    return fold(name, *[_expression(operand, numbers) for operand in operands])


#: Batches repeat their conditions. Each is kept with the variables that it names.
_parsed = Memo[tuple[Final, dict[str, int]]](4096)


def read_final(
    frame: Frame,
    syntax: Syntax,
    initial: Initial,
    threads: int,
    variables: Callable[[], Iterable[str]],
) -> Final:
    """`variables` gives the test's variables; it is read only as far as it needs to be."""
    key = (frame.text[frame.final], context_of(syntax, initial, threads))
    if not (parsed := _parsed.get(key)):
        parser = _Parser(frame, syntax, initial, threads)
        parsed = _parsed.keep(key, (parser.final(), parser.variables()))
    final, named = parsed
    missing = {name: token for name, token in named.items() if Address(name) not in initial.memory}
    for name in variables() if missing else ():
        missing.pop(name, None)
        if not missing:
            break
    if not missing:
        return final
    name = min(missing, key=missing.__getitem__)
    span = Tokens(frame.source, _TOKEN, frame.text, frame.final.start).span(missing[name])
    raise InputError(f"the test has no location '{name}'{suggestion(name, variables())}", span)


@memo(4096)
def _order(rank: Callable[[str], object], observed: Observed) -> tuple[object, ...]:
    """herd7 lists registers by thread and rank, then variables by name, then elements."""
    if observed.label.startswith(FAULT):
        return 3, observed.label
    if observed.thread is None:
        is_element = observed.label[-1] == "]" and observed.label[0] != "["
        return 1 + is_element, observed.place
    return 0, observed.thread, rank(str(observed.place))


class _Parser:
    def __init__(self, frame: Frame, syntax: Syntax, initial: Initial, threads: int) -> None:
        self._tokens = Tokens(frame.source, _TOKEN, frame.text, frame.final.start)
        self._syntax = syntax
        self._reader = AtomReader(self._tokens, syntax, initial, threads)
        #: The first token of each atom.
        self._atoms: dict[Atom, int] = {}
        #: The places that a state shows, by their labels.
        self._shown: dict[str, Observed] = {}

    def variables(self) -> dict[str, int]:
        """Return the first token that names each variable."""
        atoms = reversed(self._atoms.items())
        return {name: start + i for atom, start in atoms for name, i in atom.variables.items()}

    def final(self) -> Final:
        tokens = self._tokens
        keep: _Tree = 1
        filtered: dict[str, Observed] = {}
        while tokens.next in ("locations", "filter"):
            if tokens.take() == "locations":
                self._locations()
            else:
                shown, self._shown = self._shown, filtered
                further, _, _ = self._proposition()
                keep = further if keep == 1 else ("and", (keep, further))
                self._shown = shown
            tokens.accept(";")
        quantifier, (tree, text, _) = self._condition()
        observed = sorted(self._shown.values(), key=partial(_order, self._syntax.rank))
        observed += [place for label, place in filtered.items() if label not in self._shown]
        numbers = {place.label: i for i, place in enumerate(observed)}
        condition = Condition(
            quantifier, _expression(tree, numbers), f"{quantifier.value} ({text})"
        )
        return Final(observed, len(self._shown), condition, _expression(keep, numbers))

    def _condition(self) -> tuple[Quantifier, _Formula]:
        tokens = self._tokens
        if not tokens.next:
            return Quantifier.FORALL, _TRUE
        if tokens.next in ("Observed", "observed"):
            tokens.take()
            return Quantifier.EXISTS, self._listed_states()
        old_style = tokens.accept("final")
        quantifier = Quantifier.EXISTS if old_style else self._quantifier()
        formula = self._proposition() if tokens.next else _TRUE
        tokens.accept(";")
        if tokens.accept("locations"):
            self._locations()
        # An old test goes on to list what each of several machines should do.
        if tokens.next and not (old_style and tokens.next == "with"):
            raise tokens.expected("the end of the test")
        return quantifier, formula

    def _quantifier(self) -> Quantifier:
        tokens = self._tokens
        if tokens.accept("exists"):
            return Quantifier.EXISTS
        if tokens.accept("forall"):
            return Quantifier.FORALL
        if (tokens.accept("~") or tokens.accept("not")) and tokens.accept("exists"):
            return Quantifier.NOT_EXISTS
        raise tokens.expected("'exists', '~exists' or 'forall'")

    def _listed_states(self) -> _Formula:
        """Read `x=1; y=0; and x=0; y=1;`, which asks for any of those states."""
        tokens, states = self._tokens, list[_Formula]()
        while not states or tokens.accept("and"):
            facts = []
            while tokens.next not in ("and", END):
                facts.append(self._operand())
                if tokens.next not in ("and", END):
                    tokens.expect(";")
            states.append(_join(_AND, facts or [_TRUE]))
        return _join(_OR, states)

    def _locations(self) -> None:
        tokens = self._tokens
        tokens.expect("[")
        while not tokens.accept("]"):
            *_, place = self._note(tokens.index, self._reader.listed()).places.values()
            if is_name(tokens.next) and (declared := read_type([tokens.next])):
                if declared[:2] != (place.bits, place.signed):
                    message = "a type in 'locations'; declare it in the initial state"
                    raise UnsupportedError(message, tokens.span())
                tokens.take()
            tokens.accept("*")
            if tokens.next != "]" and not tokens.accept(","):
                tokens.expect(";")

    def _note(self, start: int, atom: Atom) -> Atom:
        self._atoms.setdefault(atom, start)
        self._shown |= atom.places
        return atom

    def _proposition(self) -> _Formula:
        tokens, alternatives, parts = self._tokens, [], []
        with tokens:
            while True:
                formula = self._operand()
                parts.append(self._implication(formula) if tokens.next == "=>" else formula)
                if tokens.next not in ("/\\", "&&"):
                    alternatives.append(_join(_AND, parts))
                    parts = []
                    if tokens.next not in ("\\/", "||"):
                        return _join(_OR, alternatives)
                tokens.take()

    def _implication(self, formula: _Formula) -> _Formula:
        """In herd7, => binds tighter than /\\, and groups to the right."""
        if not self._tokens.accept("=>"):
            return formula
        premise, first, rank = formula
        first = first if rank == _ATOM else f"({first})"
        with self._tokens:
            conclusion, second, rank = self._implication(self._operand())
        second = second if rank in (_ATOM, _IMPLIES) else f"({second})"
        tree = ("or", (("not", (premise,)), conclusion))
        return tree, f"{first} => {second}", _IMPLIES

    def _operand(self) -> _Formula:
        tokens, word = self._tokens, self._tokens.next
        if word not in {"(", "~", "not", "!", "true", "false"}:
            atom = self._note(tokens.index, self._reader.comparison())
            return atom, atom.text, _ATOM
        tokens.take()
        if word == "(":
            inner = self._proposition()
            tokens.expect(")")
            return inner
        if word in ("true", "false"):
            return int(word == "true"), word, _ATOM
        with tokens:
            tree, text, _ = self._operand()
        return ("not", (tree,)), f"not ({text})", _ATOM
