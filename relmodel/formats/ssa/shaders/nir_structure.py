"""NIR's nested ifs and loops, as blocks that end in jumps."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import NamedTuple

from relmodel.base.errors import InputError
from relmodel.base.source import Span
from relmodel.formats.ssa.blocks import Blocks, Step, reached, successors
from relmodel.formats.ssa.shaders.steps import jump

_BLOCK = re.compile(r"(?:(?:div|con) )?block (\w+) ?:")
_LOOP = re.compile(r"(?:(?:div|con) )?loop\b.*")


class _If(NamedTuple):
    otherwise: str
    after: str


class _Loop(NamedTuple):
    span: Span
    head: str
    #: Where `continue` goes. It stands for the head, unless the loop has a continue construct.
    latch: str
    after: str


class Structure:
    """Blocks are numbered, as a jump may come before the heading that names its target."""

    def __init__(self, condition: Callable[[str], str]) -> None:
        """`condition` gives the value that the text after an `if` names."""
        self._condition, self._labels = condition, map(str, count())
        self._current = next(self._labels)
        self._blocks: dict[str, list[Step]] = {self._current: []}
        self._headings: dict[str, str] = {}
        self._heads: dict[str, str] = {}
        self._open: list[_If | _Loop] = []

    @property
    def is_nested(self) -> bool:
        return bool(self._open)

    def add(self, steps: Iterable[Step]) -> None:
        self._blocks[self._current] += steps

    def _end(self, last: Step, following: str = "") -> None:
        """End the current block, and go on reading into another."""
        self.add([last])
        self._current = following or next(self._labels)
        self._blocks[self._current] = []

    def read(self, code: str, span: Span) -> bool:
        """Read a line of control flow, if this is one."""
        inner, labels = self._open[-1] if self._open else None, self._labels
        if match := _BLOCK.fullmatch(code):
            if self._current in self._headings:
                self._end(jump(span, [following := next(labels)]), following)
            self._headings[self._current] = match[1]
        elif code.startswith("if "):
            condition, then = self._condition(code[3:].rstrip(" {")), next(labels)
            self._open.append(branch := _If(next(labels), next(labels)))
            self._end(jump(span, [then, branch.otherwise], condition), then)
        elif _LOOP.fullmatch(code):
            self._open.append(loop := _Loop(span, next(labels), next(labels), next(labels)))
            self._end(jump(span, [loop.head]), loop.head)
        elif code.replace(" ", "") == "}else{" and isinstance(inner, _If):
            self._enter(span, inner.after, inner.otherwise)
        elif code.replace(" ", "") == "}continue{" and isinstance(inner, _Loop):
            self._enter(span, inner.latch, inner.latch)
        elif code == "}":
            self._close(self._open.pop(), span)
        elif code in ("break", "continue"):
            if not (loops := [x for x in self._open if isinstance(x, _Loop)]):
                raise InputError(f"'{code}' outside a loop")
            self._end(jump(span, [loops[-1].after if code == "break" else loops[-1].latch]))
        elif code in ("return", "halt"):
            self._end(jump(span, []))
        else:
            return False
        return True

    def _enter(self, span: Span, target: str, part: str) -> None:
        if part in self._blocks:
            raise InputError("this if or loop already has its second part")
        self._end(jump(span, [target]), part)

    def _close(self, inner: _If | _Loop, span: Span) -> None:
        if isinstance(inner, _Loop):
            if inner.latch not in self._blocks:
                self._heads[inner.latch] = inner.head
            self._end(jump(inner.span, [inner.head]), inner.after)
            return
        if inner.otherwise not in self._blocks:
            self._enter(span, inner.after, inner.otherwise)
        self._end(jump(span, [inner.after]), inner.after)

    def finish(self, end: Span) -> Blocks:
        self.add([jump(end, [])])
        for steps in self._blocks.values():
            targets = tuple(self._heads.get(x, x) for x in successors(steps[-1]))
            steps[-1] = steps[-1]._replace(words=targets)
        live = {"0", *reached(self._blocks, "0")}
        blocks = {label: steps for label, steps in self._blocks.items() if label in live}
        before = defaultdict[str, list[str]](list)
        for label, steps in blocks.items():
            for target in successors(steps[-1]):
                before[target].append(label)
        return {
            label: [self._phi(x, label, before, end) if x.opcode == "phi" else x for x in steps]
            for label, steps in blocks.items()
        }

    def _phi(self, phi: Step, label: str, before: Mapping[str, list[str]], end: Span) -> Step:
        """A block that has no heading passes on the values of those before it."""
        given, operands = dict(zip(phi.words, phi.operands, strict=True)), []
        for source in before[label]:
            pending = [source]
            for block in pending:
                if block not in self._headings:
                    pending += [x for x in before[block] if x not in pending]
            headings = [self._headings[x] for x in pending if x in self._headings]
            values = {given.get(x) for x in headings}
            if len(values) != 1 or not (value := values.pop()):
                message = f"this phi has no one value for block {' or '.join(headings) or label}"
                raise InputError(message, end.source.at(phi.offset))
            operands.append(value)
        return phi._replace(operands=tuple(operands), words=tuple(before[label]))
