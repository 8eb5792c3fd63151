"""NIR as nir_print writes it, with values called `ssa_5` in older versions and `%5` in newer."""

from __future__ import annotations

import re

from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.limits import budget
from relmodel.base.source import Source, Span
from relmodel.base.tokens import single_spaced
from relmodel.formats.ssa.blocks import Blocks, Step
from relmodel.formats.ssa.shaders import nir_intrinsics, steps
from relmodel.formats.ssa.shaders.nir_intrinsics import Intrinsic, Vector
from relmodel.formats.ssa.shaders.nir_structure import Structure
from relmodel.formats.ssa.shaders.steps import Kernel, Triple, lines

_NAME = r"(?:ssa_|%)\d+"
_IGNORED = ("decl_var ", "preamble ")
_COMMENT = re.compile(r"/\*.*?\*/|//.*")
_DEFINITION = re.compile(
    r"(?:(?:div|con) )?(?:vec(?P<old>\d\d?) )?(?P<bits>1|8|16|32|64)(?: ?x(?P<new>\d\d?))? "
    rf"(?:(?:div|con) )?(?P<name>{_NAME})(?:\.\S+)? ?= ?"
)
_INTRINSIC = re.compile(r"(?:intrinsic |@)(\w+)(.*)")
#: A constant's value may follow its name, in brackets.
_SOURCE = re.compile(rf"({_NAME})(?: ?\([^()]*\))?(?:\.([a-pw-z]+))?")
_ALU = re.compile(r"(\w+)!?(?:\.n[su]w)* (.*)")
#: Undefined values, derefs, texture reads and operands with modifiers: none writes memory.
_UNEVALUATED = re.compile(
    r"undefined|deref_\w+ .*|(?:\(\w+\) ?)?(?:tex\w*|tx\w+|tg4|lod|query_levels) .*"
    rf"|[\w.!]+ (?:-?(?:abs\()?{_NAME}(?:\.\w+)?\)?(?:, ?|$))+"
)
_UNNAMED_ATTRIBUTES = re.compile(r".*\) ?\(-?\d[-\d, ]*\)")
_PHI_SOURCE = re.compile(rf"(\w+) ?: ?({_NAME})")
_CONSTANT = re.compile(r"\b(?:0x[0-9a-fA-F]+|true|false)\b")
_ATTRIBUTE = re.compile(r"(\w+) ?= ?([\w|-]*)")
_LOCAL_SIZE = re.compile(r"(?:local|workgroup)[-_]size ?: ?(\d{1,9}), ?(\d{1,9}), ?(\d{1,9})\b.*")
_FUNCTION = re.compile(r"(impl|decl_function) ([^ (]+)")
_OPERAND_COMMA = re.compile(r",(?![^(]*\))")
_VECTOR = re.compile(r"vec\d+")
_HALVES = re.compile(r"(?:un)?pack_(?:64_2x32|32_2x16)")

_Lines = list[tuple[str, Span]]


def read(source: Source) -> Kernel:
    text = list(lines(source))
    stages = [(line, span) for line, span in text if line.startswith("shader:")]
    if stages[1:]:
        raise UnsupportedError("a second shader; keep one print in the file", stages[1][1])
    for line, span in stages:
        if not line.endswith(("COMPUTE", "KERNEL")):
            raise UnsupportedError("only compute shaders and kernels are checked", span)
    start = _entry_point(text)
    blocks = _Reader(text[start + 1 :]).blocks(text[start][1])
    return Kernel(text[start][1], "NIR", blocks, _local_size(text))


def _local_size(text: _Lines) -> Triple | None:
    for line, _ in text:
        if match := _LOCAL_SIZE.fullmatch(line):
            x, y, z = map(int, match.groups())
            return (x, y, z) if x * y * z else None
    return None


def _entry_point(text: _Lines) -> int:
    """Return the number of the entry point's `impl` line."""
    bodies: dict[str, int] = {}
    marked = []
    for number, (line, _) in enumerate(text):
        if match := _FUNCTION.match(line):
            if match[1] == "impl":
                bodies[match[2]] = number
            elif "(entrypoint)" in line:
                marked.append(match[2])
    for name in (*marked, "main"):
        if name in bodies:
            return bodies[name]
    if len(bodies) == 1:
        return bodies.popitem()[1]
    raise InputError("cannot tell which function is the entry point", text[0][1])


class _Reader:
    def __init__(self, text: _Lines) -> None:
        self._text = text
        self._vectors: dict[str, Vector] = {}

    def blocks(self, start: Span) -> Blocks:
        structure = Structure(lambda text: self._source(text).names[0])
        for line, span in self._text:
            budget().check()
            code = single_spaced(line, span)
            if "/" in code:
                code = single_spaced(_COMMENT.sub(" ", code))
            if code == "}" and not structure.is_nested:
                return structure.finish(span)
            try:
                if code and not code.startswith(_IGNORED) and not structure.read(code, span):
                    structure.add(self._instruction(code, line, span))
            except RelmodelError as error:
                raise error.at(span) from None
        raise InputError("this function has no closing '}'; is the print cut short?", start)

    def _source(self, text: str) -> Vector:
        if not (match := _SOURCE.fullmatch(text.strip())):
            raise InputError(f"expected a value such as %5 or ssa_5, found '{text.strip()[:40]}'")
        if not (vector := self._vectors.get(match[1])):
            raise InputError(f"{match[1]} is not defined")
        if not match[2]:
            return vector
        letters = vector.letters
        if not set(match[2]) <= set(letters):
            raise InputError(f"{match[1]} has no components .{match[2]}")
        return Vector([vector.names[letters.index(x)] for x in match[2]], vector.bits)

    def _instruction(self, code: str, line: str, span: Span) -> list[Step]:
        result = Vector([], 0)
        if match := _DEFINITION.match(code):
            if match["name"] in self._vectors:
                raise InputError(f"{match['name']} is defined twice")
            count = max(1, int(match["old"] or match["new"] or 1))
            result = Vector([f"{match['name']}.{i}" for i in range(count)], int(match["bits"]))
            self._vectors[match["name"]], code = result, code[match.end() :]
        if call := _INTRINSIC.fullmatch(code):
            sources = [self._source(x[0]) for x in _SOURCE.finditer(call[2])]
            # Old prints name their attributes in comments.
            attributes = dict(_ATTRIBUTE.findall(line.partition(call[1])[2].partition("//")[0]))
            if not attributes and _UNNAMED_ATTRIBUTES.fullmatch(code):
                raise UnsupportedError("the comments that name these numbers are missing")
            intrinsic = Intrinsic(span, call[1], result, sources, attributes)
            return nir_intrinsics.lower(intrinsic)
        if not match:
            raise _unknown(code)
        if code.startswith("phi "):
            pairs = _PHI_SOURCE.findall(code)
            return [
                steps.phi(span, name, [f"{x}.{i}" for _, x in pairs], [x for x, _ in pairs])
                for i, name in enumerate(result.names)
            ]
        if code.startswith("load_const"):
            return _constants(span, result, code)
        return self._alu(span, result, code)

    def _alu(self, span: Span, result: Vector, code: str) -> list[Step]:
        match = _ALU.fullmatch(code)
        texts = _OPERAND_COMMA.split(match[2]) if match else []
        if not match or not all(_SOURCE.fullmatch(text.strip()) for text in texts):
            if not _UNEVALUATED.fullmatch(code):
                raise _unknown(code)
            return [steps.opaque(span, name) for name in result.names]
        name, sources = match[1], [self._source(text) for text in texts]
        first, width = sources[0]
        if _VECTOR.fullmatch(name) and len(sources) == len(result.names):
            return [
                steps.copy(span, x, y.names[0]) for x, y in zip(result.names, sources, strict=True)
            ]
        if _HALVES.fullmatch(name):
            names = [f"{name}_split_x", f"{name}_split_y"] if name[0] == "u" else [f"{name}_split"]
            rows = [(x, first) for x in names]
        else:
            rows = [(name, list(x)) for x in zip(*(x.names for x in sources), strict=False)]
        if len(rows) != len(result.names):
            return [steps.opaque(span, x) for x in result.names]
        return [
            steps.operation(span, x, result.bits, *row, width)
            for x, row in zip(result.names, rows, strict=True)
        ]


def _unknown(code: str) -> UnsupportedError:
    return UnsupportedError(f"'{code.partition(' ')[0][:40]}' is not an instruction that is read")


def _constants(span: Span, result: Vector, code: str) -> list[Step]:
    words = _CONSTANT.findall(code)
    if len(words) != len(result.names):
        raise InputError(f"expected {len(result.names)} hexadecimal or boolean value(s)")
    values = [-(x == "true") if x in ("true", "false") else int(x, 16) for x in words]
    mask = (1 << result.bits) - 1
    return [
        steps.copy(span, x, value & mask) for x, value in zip(result.names, values, strict=True)
    ]
