"""Lowering of C statements to flat code with labels and jumps."""

from __future__ import annotations

from relmodel.base.errors import InputError
from relmodel.formats.c.expressions import Expressions
from relmodel.formats.c.macros import expand_block
from relmodel.formats.c.syntax import (
    Block,
    Branch,
    Call,
    Declare,
    Evaluate,
    Leave,
    Loop,
    Place,
    exits,
)


class Statements:
    def __init__(self, expressions: Expressions) -> None:
        self._expressions, self._code = expressions, expressions.code
        #: Where each keyword jumps to, the farthest first.
        self._targets = {"return": "return"}
        self._has_returned = False

    def thread(self, body: Block) -> None:
        self._block(body)
        if self._has_returned:
            self._code.label("return")
        self._code.sequence()

    def _begin(self, place: Place) -> None:
        self._code.begin()
        # What a macro does is reported at its call.
        if not self._expressions.depth:
            self._code.place = place

    def _block(self, block: Block) -> None:
        for statement in block:
            self._begin(statement.place)
            self._expressions.count_node()
            match statement:
                case Evaluate():
                    self._evaluate(statement)
                case Declare():
                    self._expressions.variables.declare(statement.name, statement.type)
                case Branch():
                    self._branch(statement)
                case Loop():
                    self._loop(statement)
                case Leave(_, keyword):
                    if keyword not in self._targets:
                        raise InputError(f"'{keyword}' is outside any loop")
                    self._code.jump(self._targets[keyword])
                    self._has_returned |= keyword == "return"

    def _evaluate(self, statement: Evaluate) -> None:
        expressions, node = self._expressions, statement.expression
        expressions.label = statement.label
        if isinstance(node, Call):
            macro = expressions.dialect.macros.get(node.name)
            if macro and macro.expression is None:
                body = expand_block(macro.statements, macro.bind(node))
                expressions.expanded(node, self._block, body)
                return
        expressions.evaluate(node)

    def _rejoin(self, statement: Branch | Loop, end: str) -> str:
        """Return the first label that all ways through a statement reach."""
        keywords = exits((statement,))
        return next((label for word, label in self._targets.items() if word in keywords), end)

    def _branch(self, branch: Branch) -> None:
        code = self._code
        end = code.fresh("end")
        skip = code.fresh("else") if branch.otherwise else end
        condition = self._expressions.value(branch.condition).expr
        with code.guarded():
            code.unless(condition, skip, self._rejoin(branch, end))
            self._block(branch.then)
            if branch.otherwise:
                code.jump(end)
                code.label(skip)
                self._block(branch.otherwise)
        code.label(end)

    def _loop(self, loop: Loop) -> None:
        code, outer = self._code, self._targets
        top, step, end = map(code.fresh, ("loop", "continue", "break"))
        until = self._rejoin(loop, end)

        def test() -> None:
            self._begin(loop.place)
            code.unless(self._expressions.value(loop.condition).expr, end, until)

        self._targets = {**outer, "break": end, "continue": step}
        with code.guarded(loop=True):
            code.label(top)
            if loop.tests_first:
                test()
            self._block(loop.body)
            code.label(step)
            self._block(loop.step)
            if not loop.tests_first:
                test()
            code.jump(top, until=end)
        code.label(end)
        self._targets = outer
