"""One execution, told in the program's own terms."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from relmodel.algebra import terms
from relmodel.algebra.plan import Plan
from relmodel.base.source import Span
from relmodel.engine.candidates import Candidates
from relmodel.events.values import Spread
from relmodel.program.expressions import Address, Value
from relmodel.program.stops import STOP, Fate, StopPoint, Unrolled
from relmodel.tools.explain.events import MINOR_TAGS, accessed, kind
from relmodel.tools.explain.example import Example
from relmodel.tools.explain.explanation import Event, Execution, Thread
from relmodel.tools.verify import checks
from relmodel.tools.verify.findings import Finding, Kind, Step

_ORDERS = {
    "RLX": "relaxed", "ACQ": "acquire", "REL": "release", "ACQ_REL": "acq_rel", "SC": "seq_cst",
}  # fmt: skip
_UNTOLD = MINOR_TAGS | {"STUCK", "QUERY", "PROBE-BEFORE", "PROBE-AFTER"}
_FATES = {
    Kind.ASSERTION: (Fate.ASSERTION,),
    Kind.MEMORY: (Fate.MEMORY,),
    Kind.HANG: (Fate.SPINNING, Fate.BLOCKED),
}


class Story:
    """The first of the candidates in a mask."""

    def __init__(self, program: Unrolled, plan: Plan, candidates: Candidates, mask: int) -> None:
        self._program, self._plan = program, plan
        self._skeleton, self._values = candidates.space.skeleton, candidates.values
        self._example = Example(plan, candidates, mask)
        self._reads_from: list[tuple[int, int]] = []
        self._threads = [x.name or f"P{i}" for i, x in enumerate(program.test.threads)]
        #: Where each thread has stopped, if not at its end.
        self.stops: dict[int, StopPoint] = {}
        for thread in range(len(self._threads)):
            number = self._only(self._values.observed(program.finals.register(thread, STOP).number))
            if isinstance(number, int) and number:
                self.stops[thread] = program.stops[number]

    def _only(self, spread: Spread) -> Value:
        return next((value for value, holds in spread.items() if holds & self._example.bit), "?")

    def _exists(self, event: int) -> bool:
        return bool(self._values.guards[self._skeleton.guard(event)] & self._example.bit)

    def _thread_name(self, event: int) -> str:
        return self._threads[self._skeleton.thread_of(event)]

    def _own_text(self, event: int) -> str:
        """Return the text of its instruction. In C, only a call of the library has one."""
        code = self._program.test.threads[self._skeleton.thread_of(event)].code
        return " ".join(code[self._skeleton.events[event].instruction].text.split())

    def _span(self, event: int) -> Span:
        instruction = self._skeleton.events[event].instruction
        return self._program.position(self._skeleton.thread_of(event), instruction)

    def _place(self, number: int) -> str:
        event = self._skeleton.events[number]
        if not isinstance(event.location, Address):
            return ""
        return self._program.name(event.location, event.size)

    def _shown(self, number: int) -> list[str]:
        event = self._skeleton.events[number]
        values = map(self._only, accessed(self._skeleton, self._values, number))
        location = event.location if isinstance(event.location, Address) else Address("")
        return [self._program.shown(x, location, event.size) for x in values]

    def _text(self, number: int) -> str:
        event, own = self._skeleton.events[number], self._own_text(number)
        place, values = self._place(number), self._shown(number)
        if event.tags & {"SIGNAL", "AWAIT"}:
            verb = own or ("ends" if "SIGNAL" in event.tags else "starts")
            pairs = (x for x in self._reads_from if own and number in x)
            others = (self._thread_name(b if a == number else a) for a, b in pairs)
            return f"{verb} {', '.join(others)}".strip()
        if own and self._program.is_c:
            is_held = event.reads and "lock" in own and values[0] == "1"
            return f"finds {place} locked" if is_held else f"{own} {place}"
        order = next((word for tag, word in _ORDERS.items() if tag in event.tags), "")
        manner = order if self._program.is_c else own
        how = f" ({manner})" if manner else ""
        if len(values) == 2:
            return f"updates {place} from {values[0]} to {values[1]}{how}"
        if values:
            return f"{'reads' if event.reads else 'writes'} {place} = {values[0]}{how}"
        return f"fence{how}" if self._program.is_c else own

    def _ordered(self, co: Collection[tuple[int, int]]) -> Iterator[int]:
        """Interleave the threads, keeping to the order of the writes as far as can be."""
        skeleton = self._skeleton
        queues: list[list[int]] = [[] for _ in self._threads]
        for number in reversed(range(skeleton.starts[0], len(skeleton.events))):
            if self._exists(number) and not skeleton.events[number].tags & _UNTOLD:
                queues[skeleton.thread_of(number)].append(number)
        left = {number for queue in queues for number in queue}
        overwritten = [(r, b) for w, r in self._reads_from for a, b in co if a == w and b != r]
        before: list[dict[int, set[int]]] = [{}, {}]
        for needs, pairs in zip(before, (self._reads_from, [*co, *overwritten]), strict=True):
            for a, b in pairs:
                needs.setdefault(b, set()).add(a)
        current = queues[0]
        while left:
            current = min(
                filter(None, [current, *queues]),
                key=lambda x: [not left.isdisjoint(needs.get(x[-1], ())) for needs in before],
            )
            left.remove(current[-1])
            yield current.pop()

    def finding(self, kind_: Kind, flag: str) -> Finding:
        deriver = self._example.deriver
        events = self._skeleton.events
        alike = deriver.pairs(terms.base("same-signal", terms.Kind.RELATION))
        signals = [
            (a, b) for a, b in alike if "SIGNAL" in events[a].tags and "AWAIT" in events[b].tags
        ]
        edges = [*deriver.pairs(terms.RF), *signals]
        self._reads_from = [x for x in edges if all(map(self._exists, x))]
        co = [x for x in deriver.pairs(self._example.co) if all(map(self._exists, x))]
        order = list(self._ordered(co))
        pair: tuple[int, ...] = ()
        if flag and kind_ is not Kind.HANG:
            check = next(x for x in self._plan.checks if x.name == flag)
            pair = next(iter(deriver.pairs(check.term)))
        culprits = [] if pair else [t for t, x in self.stops.items() if x.fate in _FATES[kind_]]
        if pair:
            message, span = self._about(flag, *pair), self._span(pair[1])
        else:
            # A thread that waits to join is seldom the one to blame.
            thread = min(culprits, key=lambda x: "join" in self.stops[x].text)
            stop, who = self.stops[thread], self._threads[thread]
            message = f"{who} {stop.text}" if kind_ is Kind.HANG else f"{stop.text}, in {who}"
            span = stop.span
        steps = tuple(self._steps(order, pair, culprits))
        return Finding(kind_, message, span, steps, self._execution(order, co))

    def _about(self, flag: str, a: int, b: int) -> str:
        events = self._skeleton.events
        if flag == checks.UNSET_READ:
            return f"{self._place(b)} is read before it has a value"
        if flag == checks.RACE:
            return f"{self._thread_name(a)} and {self._thread_name(b)} race on {self._place(b)}"
        if all("FREE" in events[x].tags for x in (a, b)):
            return f"{self._place(b)} is freed twice"
        if flag == checks.AFTER_FREE:
            return f"{self._place(b)} is used after its lifetime"
        edge, access = (a, b) if events[a].tags & {"FREE", "ALLOC"} else (b, a)
        when = "before its lifetime ends" if "FREE" in events[edge].tags else "after its allocation"
        return f"nothing orders an access to {self._place(access)} {when}"

    def _steps(
        self, order: list[int], pair: Collection[int], culprits: list[int]
    ) -> Iterator[Step]:
        numbers = {event: i for i, event in enumerate(order, 1)}
        sources = {read: numbers.get(write, 0) for write, read in self._reads_from}
        for event, number in numbers.items():
            thread = self._thread_name(event)
            source = sources.get(event) if self._tells_source(event) else None
            yield Step(number, thread, self._span(event), self._text(event), source, event in pair)
        told = (x for x in self.stops.items() if x[0] in culprits or x[1].fate is Fate.STALLED)
        for number, (i, stop) in enumerate(told, len(order) + 1):
            yield Step(number, self._threads[i], stop.span, stop.text, None, i in culprits)

    def _tells_source(self, number: int) -> bool:
        """What a condition variable or a barrier holds is no part of the program."""
        event, text = self._skeleton.events[number], self._own_text(number)
        return event.reads and not (self._program.is_c and text and "lock" not in text)

    def _execution(self, order: list[int], co: Collection[tuple[int, int]]) -> Execution:
        skeleton, names = self._skeleton, {event: str(i) for i, event in enumerate(order, 1)}
        seen = {write for write, read in self._reads_from if read in names}
        kept = sorted(seen | names.keys())
        place = {event: i for i, event in enumerate(kept)}
        events = []
        for number in kept:
            event, thread = skeleton.events[number], skeleton.thread_of(number)
            action = f"{kind(event)} {self._place(number)}={'->'.join(self._shown(number))}"
            if thread < 0:
                name = f"init.{self._place(number)}"
                events.append(Event(name, None, -1, "", 0, action, (), False))
            else:
                span, text = self._span(number), self._text(number)
                line = span.line_text.strip()
                events.append(
                    Event(names[number], thread, event.step, line, span.line, text, (), False)
                )
        rf, order_ = (
            tuple((place[a], place[b]) for a, b in pairs if a in place and b in place)
            for pairs in (self._reads_from, co)
        )
        threads = tuple(Thread(name, ()) for name in self._threads)
        return Execution(threads, tuple(events), (), rf, order_, {})
