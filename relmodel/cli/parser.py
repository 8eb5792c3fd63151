"""A parser that knows options only by their whole names."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from relmodel.base.errors import InputError, suggestion
from relmodel.running import herd

_OPTION = re.compile(r"--?([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)


class Parser(argparse.ArgumentParser):
    """Left to itself, argparse takes `-optace` for `-o ptace`, and `-v` for `-variant`."""

    def __init__(self, prog: str, **details: Any) -> None:
        super().__init__(prog, allow_abbrev=False, **details)

    def _get_option_tuples(self, _option: str) -> list[Any]:
        # This is where argparse guesses. With one dash it does so whatever `allow_abbrev` says.
        return []

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        return self.parse_intermixed_args(list(self._spelt_out(iter(arguments))))

    def _spelt_out(self, arguments: Iterator[str]) -> Iterator[str]:
        """Part attached values from their options, and take out herd7's idle options."""
        actions = self._option_string_actions
        for argument in arguments:
            name = argument.partition("=")[0]
            if argument == "--":
                yield from (argument, *arguments)
            elif argument in actions and actions[argument].nargs is None:
                value = next(arguments, None)
                yield from (argument,) if value is None else (argument, value)
            elif name in actions or argument == "-" or not argument.startswith("-"):
                yield argument
            elif self._is_herds(argument):
                _pass_over(argument, arguments)
            elif self._has_attached_value(argument):
                yield f"{argument[:2]}={argument[2:]}"
            elif " " in argument:  # a model with options of its own
                yield argument
            else:
                raise InputError(f"unknown option '{name}'{self._hint(name)}")

    def _is_herds(self, argument: str) -> bool:
        """A command that reads herd7's .cfg files stands in for herd7."""
        option = _OPTION.fullmatch(argument)
        return bool(option and option[1] in herd.OPTIONS and "-conf" in self._option_string_actions)

    def _has_attached_value(self, argument: str) -> bool:
        """Whether it is such as -j2, -Ifolder or -omy.log, and could not be a longer option."""
        from relmodel.cat.library import bundled_names

        letter, value = argument[:2], argument[2:]
        action = self._option_string_actions.get(letter)
        if not action or action.nargs is not None:
            return False
        first_word = argument.split()[0]
        if letter in ("-I", "-D") or value.isdecimal() or not _OPTION.fullmatch(first_word):
            return True
        return action.dest == "model" and first_word[2:] in bundled_names()

    def _hint(self, name: str) -> str:
        known = [*self._option_string_actions]
        known += [f"-{x}" for x in herd.OPTIONS if self._is_herds(f"-{x}")]
        return suggestion(name, known) or f"; '{self.prog} --help' lists the options"


def _pass_over(argument: str, rest: Iterator[str]) -> None:
    name, equals, value = argument.lstrip("-").partition("=")
    if name not in herd.SWITCHES and not equals:
        if (following := next(rest, None)) is None:
            raise InputError(f"{argument} needs a value")
        value = following
    for warning in herd.check_option(name, value):
        print(warning, file=sys.stderr)
