"""Where variables and buffers lie. They are far apart, so that a stray access finds none.

Below 2**32 are the addresses of the shared, local, parameter and constant spaces. Those of shared
memory have a block's rank, plus one, in their top byte, or 0 for the thread's own block. As
generic addresses they move up by 2**32; all the others stay as they are.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from relmodel.base.errors import UnsupportedError
from relmodel.events.traces import Ending
from relmodel.formats.ssa.launches.accesses import Space
from relmodel.formats.ssa.launches.code import StopError
from relmodel.formats.ssa.launches.memory import Variable
from relmodel.formats.ssa.launches.threads import Place
from relmodel.formats.ssa.nvptx.grid import Grid

SHARED_WINDOW = 1 << 32
RANK_SHIFT = 24
#: The state space with the shared memory of all of a cluster's blocks. "shared" has only one's own.
CLUSTER_SHARED = "shared::cluster"
_WORD, _POINTER = (1 << 32) - 1, (1 << 64) - 1
_LENGTH_AND_NAME = re.compile(r"([0-9]{1,4})(?=[A-Za-z_])")


class _Range(NamedTuple):
    start: int
    end: int
    #: The distance between variables.
    gap: int


#: Each gap is as wide as leaves room for a few hundred variables, or more where calls need them.
_RANGES = {
    "shared": _Range(1 << 10, 1 << RANK_SHIFT, 1 << 14),
    "local": _Range(1 << 30, 1 << 31, 1 << 12),
    "param": _Range(1 << 31, 3 << 30, 1 << 12),
    "const": _Range(3 << 30, 1 << 32, 1 << 16),
    "global": _Range(1 << 40, 1 << 62, 1 << 36),
}


def source_names(symbol: str) -> list[str]:
    """Return the identifiers in a mangled name of C++, or else the name."""
    names, position = [], 0
    while symbol.startswith("_Z") and (match := _LENGTH_AND_NAME.search(symbol, position)):
        position = match.end() + int(match[1])
        names.append(symbol[match.end() : position])
    return names or [symbol]


def space_of(address: int) -> str | None:
    """Return the state space that a generic address is in."""
    if address >> 32 == 1:
        return "shared"
    for name in ("global", "local", "param", "const"):
        if _RANGES[name].start <= address < _RANGES[name].end:
            return name
    return None


def in_block(address: int, rank: int) -> int:
    return (address & ~(0xFF << RANK_SHIFT)) | (min(rank + 1, 0xFF) << RANK_SHIFT)


def in_blocks(address: int, mask: int) -> list[int]:
    return [in_block(address, rank) for rank in range(mask.bit_length()) if mask >> rank & 1]


class Addresses:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._starts: dict[str, list[int]] = {space: [] for space in _RANGES}
        self._variables: dict[str, list[Variable]] = {space: [] for space in _RANGES}
        self._names: set[str] = set()
        self.space: Callable[[str | None], Space] = cache(lambda name: partial(self._find, name))
        self._of_block, self._of_thread = cache(self._block_copy), cache(self._thread_copy)

    def add(self, space: str, variable: Variable) -> int:
        """Return its address. It is aligned to 1024 bytes, the most that any instruction needs."""
        starts, variables = self._starts[space], self._variables[space]
        start, end, gap = _RANGES[space]
        address = start
        if starts:
            past_gap = starts[-1] + variables[-1].size + 2 * gap
            address = past_gap - past_gap % gap
        if address + variable.size > end:
            raise UnsupportedError(f"more {space} memory than fits, with {variable.name}")
        name = variable.name
        while name in self._names:
            name += "'"
        self._names.add(name)
        starts.append(address)
        variables.append(variable._replace(name=name))
        return address

    def initialise(self, space: str, address: int, initial: bytes) -> None:
        index = self._starts[space].index(address)
        self._variables[space][index] = self._variables[space][index]._replace(initial=initial)

    def variable(self, space: str, address: int) -> tuple[Variable, int]:
        """Return the variable that an address is in or next to, and the offset from its start."""
        starts, (start, end, gap) = self._starts[space], _RANGES[space]
        if not starts or not start - gap // 2 <= address < end:
            raise StopError(Ending.MEMORY, f"the address {address:#x} is in no {space} variable")
        index = max(0, bisect(starts, address + gap // 2) - 1)
        return self._variables[space][index], address - starts[index]

    def string(self, address: int) -> str:
        variable, offset = self.variable(space_of(address) or "global", address)
        return (variable.initial or b"")[offset:].partition(b"\0")[0].decode(errors="replace")

    def _find(self, space: str | None, place: Place, address: int) -> tuple[Variable, int]:
        address &= _POINTER
        is_own = space == "shared"
        # Parameters of calls are kept in local memory, and nvcc gives copies generic addresses.
        if space is None or space == "param":
            if not (space := space_of(address)):
                raise StopError(Ending.MEMORY, f"the address {address:#x} is in no variable")
        if space in ("shared", CLUSTER_SHARED):
            rank, offset = divmod(address & _WORD, 1 << RANK_SHIFT)
            variable, offset = self.variable("shared", offset)
            variable = self._of_block(variable, self._block(place, rank))
            if is_own and variable.block != place.block:
                text = f"an access to {variable.name} from another block needs .{CLUSTER_SHARED}"
                raise StopError(Ending.MEMORY, text)
            return variable, offset
        variable, offset = self.variable(space, address)
        return self._of_thread(variable, place) if space == "local" else variable, offset

    def _block(self, place: Place, rank: int) -> int:
        blocks = self._grid.clusters[place.cluster]
        if rank > len(blocks):
            text = f"an address of shared memory is outside the cluster's {len(blocks)} blocks"
            raise StopError(Ending.MEMORY, text)
        return blocks[rank - 1] if rank else place.block

    def _block_copy(self, variable: Variable, block: int) -> Variable:
        owner = f"{self._grid.block_name(block)}'s " if self._grid.blocks > 1 else ""
        return variable._replace(name=owner + variable.name, block=block)

    def _thread_copy(self, variable: Variable, place: Place) -> Variable:
        return variable._replace(name=f"{variable.name} of {self._grid.thread_name(place)}")
