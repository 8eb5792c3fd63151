"""From a candidate of a merged skeleton to the same execution on the paths that it takes."""

from __future__ import annotations

from collections.abc import Sequence

from relmodel.algebra.terms import Op, Term
from relmodel.engine.batch import Evaluation
from relmodel.engine.candidates import Candidates
from relmodel.engine.space import GUARD, input_terms, spaces
from relmodel.events.skeletons import Skeleton
from relmodel.query.evaluator import Evaluator
from relmodel.query.table import EventTable


def unmerged(candidates: Candidates, bit: int, choices: Sequence[Term]) -> Evaluation:
    """Evaluate one candidate, given by its bit, with the `choices` of the plan without guards."""
    old, merged = candidates.space, candidates.space.skeleton
    holds = [bool(mask & bit) for mask in candidates.values.guards]
    paths, place = [], {}
    for path, offset in zip(merged.paths, merged.guard_starts, strict=False):
        taken = [0, *(x for x in range(1, path.guard_count + 1) if holds[offset + x])]
        paths.append(path.restricted(dict.fromkeys(taken, 0)) if path.splits else path)
    skeleton = Skeleton(merged.test, paths, merged.serial)
    initial = {x.location: i for i, x in enumerate(skeleton.events[: skeleton.starts[0]])}
    later = iter(range(skeleton.starts[0], len(skeleton.events)))
    for number, event in enumerate(merged.events):
        if holds[merged.guards[number]]:
            place[number] = initial[event.location] if number < merged.starts[0] else next(later)
    inputs, chosen = input_terms(choices), set()
    for input_, key, mask in zip(old.inputs, old.keys, candidates.masks, strict=True):
        if mask & bit and input_ != GUARD:
            src, dst = divmod(key, 1 << 32)
            is_option = inputs[input_].op is Op.SELECT
            chosen.add((input_, key if is_option else place[src] << 32 | place[dst]))
    statics = Evaluator(EventTable([skeleton]))
    (space,) = spaces(statics, [0], choices)
    masks = [int(x in chosen) for x in zip(space.inputs, space.keys, strict=True)]
    return Evaluation(statics, choices, [Candidates(space, 1, masks)])
