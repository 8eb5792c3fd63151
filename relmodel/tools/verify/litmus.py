"""Races and hangs in a litmus test."""

from __future__ import annotations

from dataclasses import replace

from relmodel.base.errors import InconclusiveError, UnsupportedError
from relmodel.engine.goal import Job, Loops
from relmodel.engine.loops import Deepening
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.events.executor import Unrolling
from relmodel.program.instructions import Assume, Emit, flattened, loops_of
from relmodel.program.litmus import Test
from relmodel.tools.verify import checks
from relmodel.tools.verify.findings import Kind, Progress
from relmodel.tools.verify.lassos import AGAIN, with_lassos, with_probes, without_repeats
from relmodel.tools.verify.search import Searcher

#: How often a loop that keeps changing memory may go round again, unless the user says. Each
#: turn is in both copies of the code, so fewer are affordable than in C.
_MOST_TURNS = 4


def _refuse_other_waits(test: Test, seeks_hangs: bool) -> None:
    if test.architecture.question or test.site_relations or test.sources:
        raise UnsupportedError("this format is checked by 'relmodel run'", test.span)
    for number, thread in enumerate(test.threads if seeks_hangs else ()):
        for i, instruction in enumerate(thread.code):
            events = (x for x in flattened(instruction.operations) if type(x) is Emit)
            is_lock = any(x.tags & {"LS", "LKR"} for x in events)
            if is_lock or any(type(x) is Assume for x in instruction.operations):
                message = "hangs at a built-in lock or wait; --find race checks the rest"
                raise UnsupportedError(message, test.position(number, i))


def check_litmus(
    test: Test, model: Model, searcher: Searcher, settings: Settings, progress: Progress
) -> None:
    _refuse_other_waits(test, Kind.HANG in searcher.kinds)
    plan = model.plan(test.architecture, test.variants, {})
    races = checks.race_flags(plan, False) if Kind.RACE in searcher.kinds else frozenset[str]()
    program = with_lassos(test, progress)
    program.test.architecture = checks.asking(with_probes(test.architecture), races, False)
    count = len(program.test.threads)
    searcher.run(program, loops=Loops((Unrolling(1),) * count))
    if searcher.is_done or not any(loops_of(thread.code) for thread in test.threads):
        return
    most = _MOST_TURNS if settings.unroll is None else settings.unroll
    job = Job(without_repeats(test), searcher.budget)
    bounds, still_open = Deepening(job, model, replace(settings, unroll=None), most).loops()
    wider = [Unrolling(2)] * count
    for i, (turns, _, deeper) in enumerate(bounds):
        again = ((AGAIN + loop, bound) for loop, bound in deeper)
        wider[i] = Unrolling(max(turns, 2 if still_open else 1), deeper=(*deeper, *again))
    if any(x != Unrolling(1) for x in wider[: len(bounds)]):
        searcher.run(program, loops=Loops(tuple(wider)))
    if still_open:
        message = f"this loop still changes something after {most + 1} turns; -unroll N allows more"
        raise InconclusiveError(message, still_open)
