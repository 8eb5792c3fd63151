"""Verifying one launch of a GPU kernel."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from relmodel.base import limits
from relmodel.base.errors import InconclusiveError, InputError, LimitError, UnsupportedError
from relmodel.base.files import PathLike
from relmodel.base.source import Source
from relmodel.engine.launches.model import rules
from relmodel.engine.launches.search import Search
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.events.traces import Ending
from relmodel.formats.ssa.launches.machine import Launch, Manner, run
from relmodel.formats.ssa.nvptx.kernel import ARCHITECTURE, read_launch
from relmodel.formats.ssa.nvptx.launch import Description, describe_launch
from relmodel.tools.verify import checks
from relmodel.tools.verify.findings import Kind, Verification
from relmodel.tools.verify.kernel_story import KINDS, finding

#: Where one run cannot speak for all, a fault may still show in another that is run like this.
_OTHER_MANNERS: dict[Ending, list[dict[str, Any]]] = {
    Ending.UNSET: [{"fill": 0}, {"fill": 0xA5}],
    Ending.TIMING: [{"is_backwards": True, "lanes_converge": True}],
}


def verify_kernel(
    source: Source,
    compiled: Callable[[], Source],
    given: Description | PathLike | Source | None,
    model: Model,
    settings: Settings,
    wanted: Collection[str],
) -> Verification:
    """`compiled` gives the PTX of a source in CUDA."""
    description = given if isinstance(given, Description) else describe_launch(given)
    plan = model.plan(ARCHITECTURE, frozenset(), {})
    if plan.error:
        raise plan.error
    flags = checks.race_flags(plan, is_program=False) if Kind.RACE in wanted else frozenset[str]()
    # A model without a flag for races has nothing to say about them.
    kinds = tuple(x for x in Kind if x in wanted and (flags or x is not Kind.RACE))
    if not kinds:
        raise InputError("the model has no flag for races, so there is nothing to look for")
    search = Search(rules(model, ARCHITECTURE, flags), [x for x in KINDS if KINDS[x] in kinds])
    limit = None
    with limits.deep_recursion():
        try:
            with limits.Budget(settings.timeout, settings.memory):
                ptx = compiled() if source.name.endswith(".cu") else source
                _explore(search, read_launch(ptx, description), settings.unroll)
        except LimitError as error:
            limit = error
        except MemoryError:
            limit = LimitError("out of memory")
        found = [finding(witness) for witness in search.findings.values()]
    found.sort(key=lambda x: (kinds.index(x.kind), x.span.line))
    reason, span = (limit.message, limit.span) if limit else (None, None)
    return Verification(source.name, model.name(ARCHITECTURE), kinds, tuple(found), reason, span)


def _explore(search: Search, launch: Launch, unroll: int | None) -> None:
    """Raise an error if there is no finding, and no proof that there is none."""
    manner = Manner() if unroll is None else Manner(unroll)
    search.explore(partial(run, launch, manner))
    doubts = dict(search.doubts)
    for changes in (x for ending in doubts for x in _OTHER_MANNERS.get(ending, ())):
        if Ending.ASSERTION not in search.findings:
            search.explore(partial(run, launch, manner._replace(**changes)))
    if search.findings:
        return
    if refusal := doubts.get(Ending.UNSUPPORTED):
        raise UnsupportedError(refusal.text, refusal.at.site and refusal.at.site.code)
    for doubt in doubts.values():
        raise InconclusiveError(doubt.text, doubt.at.site and doubt.at.site.span)
    if not search.has_execution:
        raise InconclusiveError("the model allows no execution of this launch")
