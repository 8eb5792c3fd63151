"""MP, SB, CoRR and IRIW over all orderings and scopes, through one run of llc."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.settings import Settings
from relmodel.formats.gpu.gcn.assembly import read_listing
from relmodel.formats.gpu.gcn.targets import target
from relmodel.formats.ssa.llvm.module import read_module
from relmodel.tools.amdgpu.comparison import Comparer
from relmodel.tools.amdgpu.llc import llc_name, run_llc
from relmodel.tools.amdgpu.mapping import MappingReport, check_listings

SCOPES = ("singlethread", "wavefront", "workgroup", "agent", "system")
_STORES = ("unordered", "monotonic", "release", "seq_cst")
_LOADS = ("unordered", "monotonic", "acquire", "seq_cst")
_FENCES = (("release", "acquire"), ("acq_rel", "acq_rel"), ("seq_cst", "seq_cst"))
#: Each thread's accesses, and the values read in the outcome that the shape asks about.
_SHAPES = {
    "MP": (("Wx Wy", "Ry Rx"), (1, 0)),
    "SB": (("Wx Ry", "Wy Rx"), (0, 0)),
    "CoRR": (("Wx", "Rx Rx"), (1, 0)),
    "IRIW": (("Wx", "Wy", "Rx Ry", "Ry Rx"), (1, 0, 1, 0)),
}
_GLOBAL, _FLAT, _LDS = "ptr addrspace(1)", "ptr", "ptr addrspace(3)"
#: The pointers to x and y, and which of the two are in LDS.
_MEMORIES = {
    "global": (_GLOBAL, _GLOBAL, ""),
    "flat": (_FLAT, _FLAT, ""),
    "lds": (_LDS, _LDS, "x y"),
    "lds-x": (_LDS, _GLOBAL, "x"),
    "lds-y": (_GLOBAL, _LDS, "y"),
    "flat-lds-x": (_FLAT, _FLAT, "x"),
    "flat-lds-y": (_FLAT, _FLAT, "y"),
}


class Case(NamedTuple):
    shape: str
    #: What carries the orderings: "access", "rmw", or a "fence" between monotonic accesses.
    form: str
    #: The orderings on the writing and the reading side.
    write: str
    read: str
    scope: str
    memory: str
    #: Whether all threads are in one work-group. If not, each is on a CU of its own.
    together: bool

    @property
    def name(self) -> str:
        return "+".join([*self[:-1], "one-cu" if self.together else "cus"])


@dataclass(frozen=True)
class Sweep:
    processor: str
    compiler: str
    rows: list[tuple[Case, MappingReport]]

    @property
    def status(self) -> int:
        return max((report.status for _, report in self.rows), default=0)


def cases(flat: bool = True) -> Iterator[Case]:
    alike = list(zip(_STORES, _LOADS, strict=True))
    for shape in _SHAPES:
        pairs = list(product(_STORES, _LOADS))
        forms = [("access", *pair) for pair in (pairs if shape == "MP" else alike)]
        if shape != "CoRR":
            forms += [("fence", *pair) for pair in _FENCES]
        if shape in ("MP", "SB"):
            forms += [("rmw", *pair) for pair in (alike[1], *_FENCES)]
        for (form, write, read), scope, together in product(forms, SCOPES, (False, True)):
            yield Case(shape, form, write, read, scope, "global", together)
    # Other memories differ only where something orders two locations.
    orderings = [("access", *pair) for pair in alike[2:]] + [("fence", *x) for x in _FENCES[::2]]
    others = [x for x in list(_MEMORIES)[1:] if flat or _FLAT not in _MEMORIES[x]]
    for shape, memory in product(("MP", "SB"), others):
        placements = (True,) if _MEMORIES[memory][2] else (False, True)
        for (form, write, read), scope, together in product(orderings, SCOPES[2:], placements):
            yield Case(shape, form, write, read, scope, memory, together)


def _kernel(case: Case, accesses: str, first_result: int) -> str:
    """Return a kernel from its arguments on."""
    pointers = dict(zip("xy", _MEMORIES[case.memory], strict=False))
    scope = "" if case.scope == "system" else f' syncscope("{case.scope}")'
    lines, results = [], list[str]()
    for position, (kind, location) in enumerate(map(tuple, accesses.split())):
        pointer, value = f"{pointers[location]} %{location}", f"%v{len(results)}"
        ordering = case.write if kind == "W" else case.read
        if case.form == "fence":
            side = case.write if accesses[0] == "W" else case.read
            if position:
                lines.append(f"fence{scope} {side}")
            ordering = "monotonic"
        plain = case.shape == "MP" and location == "x"
        atomic, order = ("", "") if plain else ("atomic ", f"{scope} {ordering}")
        if case.form == "rmw" and not plain:
            # Adding 0 would be turned into a load, so a read adds a bit that is masked off.
            update = f"xchg {pointer}, i32 1" if kind == "W" else f"or {pointer}, i32 2"
            lines.append(f"%old{position} = atomicrmw {update}{order}")
            if kind == "R":
                lines.append(f"{value} = and i32 %old{position}, 1")
        elif kind == "W":
            lines.append(f"store {atomic}i32 1, {pointer}{order}, align 4")
        else:
            lines.append(f"{value} = load {atomic}i32, {pointer}{order}, align 4")
        if kind == "R":
            results.append(f"%r{first_result + len(results)}")
    lines += [f"store i32 %v{i}, {_GLOBAL} {name}" for i, name in enumerate(results)]
    arguments = [f"{pointers[x]} %{x}" for x in "xy"] + [f"{_GLOBAL} {x}" for x in results]
    body = "".join(f"  {x}\n" for x in [*lines, "ret void"])
    return f"({', '.join(arguments)}) {{\n{body}}}"


def _definition(name: str, kernel: str) -> str:
    return f"define amdgpu_kernel void @{name}{kernel}\n"


def case_source(case: Case, names: dict[str, str]) -> Source:
    """Return a case as a test. `names` has a name for each kernel so far, and gets the new ones."""
    threads, values = _SHAPES[case.shape]
    kernels = [
        _kernel(case, accesses, "".join(threads[:i]).count("R"))
        for i, accesses in enumerate(threads)
    ]
    used = [names.setdefault(kernel, f"K{len(names)}") for kernel in kernels]
    condition = " /\\ ".join(f"r{i}={value}" for i, value in enumerate(values))
    comments = [
        f"test: {case.name}",
        "workgroups: " + (" " if case.together else " | ").join(used),
        f"lds: {_MEMORIES[case.memory][2]}",
        f"exists ({condition})",
    ]
    text = "".join(f"; {x}\n" for x in comments) + "".join(map(_definition, used, kernels))
    return Source(f"{case.name}.ll", text)


@one_run()
def sweep_mappings(
    mcpu: str,
    *,
    only: Sequence[Case] | None = None,
    llc: str | None = None,
    variants: Collection[str] = (),
    minimize: bool = False,
    settings: Settings | None = None,
) -> Sweep:
    """Check each of `cases()`, or those in `only`."""
    comparer, processor = Comparer(variants, settings), target(mcpu).name
    chosen = list(cases(flat=target(mcpu).generation > 6) if only is None else only)
    names: dict[str, str] = {}
    modules = [read_module(case_source(case, names)) for case in chosen]
    everything = Source("sweep.ll", "".join(map(_definition, names.values(), names)))
    listing = read_listing(run_llc(everything, processor, llc), processor)
    pairs = [(module, listing) for module in modules]
    reports = check_listings(comparer, pairs, llc_name(llc), minimize)
    return Sweep(processor, llc_name(llc), list(zip(chosen, reports, strict=True)))
