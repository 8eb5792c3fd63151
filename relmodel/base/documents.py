"""YAML files.

A document is only composed into nodes, never constructed into objects. So no tag can run
anything, each value knows its line, and a test called `no` or `1e3` stays text.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import yaml

from relmodel.base.errors import InputError, RelmodelError, suggestion
from relmodel.base.source import Source, Span

_CORE_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = ("map", "seq", "str", "int", "float", "bool", "null", "timestamp", "value")

Fields = Mapping[str, yaml.Node]


def compose(source: Source) -> yaml.Node | None:
    try:
        root: yaml.Node | None = yaml.compose(source.text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        span = source.at(error.problem_mark.index if error.problem_mark else 0)
        message = ", ".join(filter(None, [error.context, error.problem]))
        marks = filter(None, [error.problem_mark, error.context_mark])
        if any(source.text.startswith(("*", "@"), mark.index) for mark in marks):
            message += "; put a value that starts with * or @ in quotes"
        raise InputError(f"not valid YAML: {message}", span) from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"not valid YAML: {error.reason}", source.at(error.position)) from None
    except (RecursionError, ValueError, OverflowError):
        raise InputError("not valid YAML, or nested too deep", source.at(0)) from None
    return root


class Document:
    """Takes the nodes of one file apart. `noun` says what that is, as in `a campaign`."""

    def __init__(self, source: Source, noun: str) -> None:
        self._source, self._noun = source, noun

    def at(self, node: yaml.Node) -> Span:
        return self._source.at(node.start_mark.index)

    @contextmanager
    def placing_errors(self, node: yaml.Node) -> Iterator[None]:
        try:
            yield
        except RelmodelError as error:
            raise error.at(self.at(node)) from None

    def require(self, node: yaml.Node, kind: type[yaml.Node], what: str) -> None:
        if node.tag.removeprefix(_CORE_TAG) not in _PLAIN_TAGS:
            raise InputError(f"{self._noun} takes neither YAML tags nor merge keys", self.at(node))
        if not isinstance(node, kind) or node.value == "":
            raise InputError(f"expected {what}", self.at(node))

    def text(self, node: yaml.Node) -> str:
        self.require(node, yaml.ScalarNode, "one value")
        if "\0" in node.value:
            raise InputError("a value cannot hold a NUL", self.at(node))
        return str(node.value)

    def items(self, node: yaml.Node | None) -> list[yaml.Node]:
        """One item needs no list around it, and a key with nothing after it has no items."""
        if not isinstance(node, yaml.SequenceNode):
            return [node] if node and node.value != "" else []
        self.require(node, yaml.SequenceNode, "a list")
        return list(node.value)

    def fields(self, node: yaml.Node, known: Collection[str] | None = None) -> Fields:
        self.require(node, yaml.MappingNode, "keys with values, as in 'key: value'")
        fields: dict[str, yaml.Node] = {}
        lines: dict[str, int] = {}
        for key, value in node.value:
            name = self.text(key)
            if known and name not in known:
                hint = suggestion(name, known) or f"; the keys here are {', '.join(known)}"
                raise InputError(f"unknown key '{name}'{hint}", self.at(key))
            if name in fields:
                raise InputError(f"'{name}' is already given on line {lines[name]}", self.at(key))
            fields[name], lines[name] = value, key.start_mark.line + 1
        return fields
