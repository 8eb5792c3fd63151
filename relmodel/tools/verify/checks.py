"""The checks that are appended to the model. They speak only of rf, co and its own flags."""

from __future__ import annotations

import re
from dataclasses import replace

from relmodel.algebra.plan import Plan, Role
from relmodel.algebra.terms import Op, walk
from relmodel.program.architecture import Architecture, Question

RACE, EARLY_OR_LATE, AFTER_FREE, UNSET_READ, STEADY = (
    f"verify-{name}" for name in ("race", "early-or-late", "after-free", "unset-read", "steady")
)
_RACE_FLAG = re.compile(r"race|racy|^dr$", re.IGNORECASE)
_DEPENDENCIES = ("addr", "data", "ctrl")

# What is repeated must come after all else: it sees the last writes, and nothing else sees it.
_REPEATING = r"""
let verify-repeated = REPEATED | domain(last-turn)
let verify-overtaken = [verify-repeated] ; (rf | co | rf^-1 ; co) ; [~verify-repeated]
"""
# A thread of C that stops too early could go on, and no finding would be lost by that. So this is
# an axiom, but for a turn that reads what has no value. One that waits for a mutex gets it in the
# end, if others go on releasing it.
_PROGRAM = rf"""
let verify-unset = [UNSET] ; rf ; [~COPY]
let verify-excused = domain(last-turn ; [range(verify-unset ; last-turn)])
let verify-unblocked = [BLOCKED] ; last-turn^-1 ; rf^-1 ; co ; [UNLOCK]
empty [~verify-excused] ; verify-overtaken | verify-unblocked as {STEADY}
flag ~empty [FREE] ; (rf | co) as {AFTER_FREE}
flag ~empty verify-unset as {UNSET_READ}
"""
_PROGRAM_RACES = rf"""
let verify-lives = ~(FREE | ALLOC)
flag ~empty [verify-lives] ; data-races ; [verify-lives] as {RACE}
flag ~empty [FREE | ALLOC] ; data-races | data-races ; [FREE | ALLOC] as {EARLY_OR_LATE}
"""
# One probe reads the last write before the repetition, and the other the very last.
_LITMUS = rf"""
let verify-before = W \ REPEATED
let verify-misread =
    [W \ verify-before | domain([W] ; co ; [verify-before])] ; probed ; [PROBE-BEFORE]
  | [domain(co)] ; probed ; [PROBE-AFTER]
flag empty verify-overtaken | verify-misread as {STEADY}
"""
_LITMUS_RACES = rf"""
let verify-own = ~(PROBE-BEFORE | PROBE-AFTER)
flag ~empty [verify-own] ; data-races ; [verify-own] as {RACE}
"""


def has_dependencies(plan: Plan) -> bool:
    parts = walk([*(check.query.term for check in plan.checks), *plan.choices])
    return any(x.op is Op.BASE and x.data in _DEPENDENCIES for x in parts)


def race_flags(plan: Plan, is_program: bool) -> frozenset[str]:
    """In C, whatever a model flags is undefined behaviour. Other models flag more than races."""
    flags = (x for x in plan.checks if x.role in (Role.FLAG, Role.UNDEFINED))
    return frozenset(
        x.label
        for x in flags
        if is_program or x.role is Role.UNDEFINED or _RACE_FLAG.search(x.label)
    )


def asking(architecture: Architecture, races: frozenset[str], is_program: bool) -> Architecture:
    checks = _REPEATING + (_PROGRAM if is_program else _LITMUS)
    if races:
        checks += _PROGRAM_RACES if is_program else _LITMUS_RACES
    return replace(architecture, question=Question(checks), race_flags=races)
