"""Why a model allows or forbids an outcome of a test."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from relmodel.base.errors import InputError, LimitError, RelmodelError, suggestion
from relmodel.base.files import PathLike
from relmodel.base.limits import deep_recursion
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.base.tokens import integer
from relmodel.engine.settings import Settings
from relmodel.engine.states import State
from relmodel.program.expressions import Address, Expr, Slot, Value, call, op
from relmodel.program.litmus import FAULT, Quantifier, Test
from relmodel.running.api import ModelLike, as_model
from relmodel.running.loading import TestLike, listed, load_tests
from relmodel.running.wording import state_text
from relmodel.tools.explain.explanation import Explanation, Finding, Position
from relmodel.tools.explain.search import Searcher

_ADDRESS = re.compile(r"(.*?)([-+]\d{1,9})?", re.DOTALL)
#: A descriptor, an instruction or a vector has commas of its own.
_PART = re.compile(r"""[^;,\s/\\](?:\([^;=]*\)|"[^"]*"|\{[^}]*\}|[^;,/\\])*""")
_FAULT = re.compile(r"~?Fault\((?:[^()]|\([^()]*\))*\)")
#: These are shown as they are kept, and are no addresses.
_CONSTANTS = ("(", ":", "{", "NOP", "instr:")


@one_run()
def explain(
    test: TestLike,
    model: ModelLike = None,
    settings: Settings | None = None,
    show: Iterable[str] = (),
    state: State | str | None = None,
    macros: PathLike | Source | None = None,
) -> Explanation:
    """Explain each condition of a test and each flag that it raises, or else one final state.

    `state` is a key of `Outcome.states`, or text such as `0:EAX=0; x=1`, which may leave parts out.
    `show` names definitions of the model, whose values each execution then has.
    """
    model = as_model(model)
    if names := tuple(listed(show)):
        model = replace(model, show=names)
    tests = load_tests(test, model=model, macros=macros)
    if len(tests) != 1:
        raise InputError(f"expected one test, found {len(tests)}; load_tests gives each of them")
    test = tests[0]
    searcher = Searcher(test, model, settings or Settings())
    vacuity = None
    try:
        with deep_recursion():
            if state is None:
                findings, flags = tuple(_findings(test, searcher)), searcher.flags()
                # A question's own finding already says why it has no execution.
                vacuity = None if test.architecture.question else _vacuity(searcher, findings)
            else:
                findings, flags = (searcher.finding(*_state_goal(test, state)),), ()
    except RelmodelError as error:
        raise error.at(test.span) from None
    if vacuity and searcher.job.stray:
        raise searcher.job.stray
    if vacuity:
        # No value is reached then, so naming some would mislead.
        findings = tuple(replace(finding, unreachable=()) for finding in findings)
    name, architecture = model.name(test.architecture), test.architecture.name
    loop = next((Position.of(x) for _, x in searcher.job.loops.values() if x), None)
    file = test.span.source.name
    return Explanation(test.name, file, architecture, name, findings, flags, vacuity, loop)


def _vacuity(searcher: Searcher, findings: Iterable[Finding]) -> Finding | None:
    if any(condition.proposition == 1 for condition in searcher.job.test.conditions):
        return None  # Its finding is about any final state already.
    if all(finding.conclusive and not finding.allowed for finding in findings):
        # The verdicts stand without this remark, so it is not worth failing for.
        with suppress(LimitError):
            if not (found := searcher.finding("any final state at all", 1)).allowed:
                return found
    return None


def _findings(test: Test, searcher: Searcher) -> Iterator[Finding]:
    for condition in test.conditions:
        text = f"{condition.name}: {condition.text}" if condition.name else condition.text
        if condition.quantifier is not Quantifier.FORALL:
            yield searcher.finding(text, condition.proposition)
            continue
        yield (
            broken := searcher.finding(
                f"a state that breaks {text}", op("not", condition.proposition)
            )
        )
        if broken.allowed:
            # That the condition never holds is worth knowing too.
            met = searcher.finding(f"a state that meets {text}", condition.proposition)
            yield from [] if met.allowed else [met]


def _state_goal(test: Test, state: State | str) -> tuple[str, Expr]:
    labels = [observed.label for observed in test.observed[: test.shown]]
    faults: list[str] = []
    if isinstance(state, str):
        faults = [x.replace(" ", "") for x in _FAULT.findall(state)]
        values = _parse_state(labels, _FAULT.sub(lambda x: " " * len(x[0]), state))
    elif len(state) == len(labels):
        values = dict(enumerate(state))
    else:
        raise InputError(f"a state of this test has {len(labels)} values, not {len(state)}")
    equalities = [op("==", Slot(i), value) for i, value in values.items()]
    text = state_text((labels[i], value) for i, value in values.items())
    text = " ".join([text, *(f"{fault};" for fault in faults)]).strip()
    return f"the state {text}", op("and", 1, *equalities, *(_fault_goal(labels, x) for x in faults))


def _fault_goal(labels: list[str], text: str) -> Expr:
    """Return the proposition for a fault as a log lists it: taken, or after ~ an atom unmatched."""
    atoms = {x: Slot(i) for i, x in enumerate(labels) if x.startswith(FAULT)}
    if (atom := atoms.get(text.removeprefix("~"))) is not None:
        return op("==" if text[0] == "~" else "!=", atom, 0)
    if text[0] == "~" or not atoms:
        raise InputError(f"the test does not observe '{text.removeprefix('~')}'")
    return op("or", 0, *(call(_lists, slot, text) for slot in atoms.values()))


def _lists(faults: Value, fault: Value) -> Value:
    return int(fault in str(faults).split())


def _parse_state(labels: list[str], text: str) -> dict[int, Value]:
    source, values = Source("--state", text), dict[int, Value]()
    places = {label.strip("[]").lower(): i for i, label in enumerate(labels)}
    places |= {label.strip("[]"): i for i, label in enumerate(labels)}
    for part in _PART.finditer(text):
        label, _, value = (x.strip() for x in part[0].partition("="))
        span = source.at(part.start())
        if not value:
            raise InputError("expected a place and its value, such as x=1", span)
        place = places.get(label.strip("[]"), places.get(label.strip("[]").lower()))
        if place is None:
            hint = suggestion(label, labels) or f"; it observes {', '.join(labels)}"
            raise InputError(f"the test does not observe '{label}'{hint}", span)
        if place in values:
            raise InputError(f"'{label}' is given twice", span)
        values[place] = _parse_value(value)
    return values


def _parse_value(word: str) -> Value:
    if (number := integer(word)) is not None:
        return number
    if word.startswith(_CONSTANTS):
        return re.sub(r",(?=\w+:)", ", ", word) if word[0] == "(" else word
    match = _ADDRESS.fullmatch(word)
    assert match
    return Address(match[1], int(match[2] or 0))
