"""A kernel and the description of its launch, put together for running."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from relmodel.base.errors import InputError, LimitError
from relmodel.base.source import Source, Span
from relmodel.events.traces import Datum
from relmodel.formats.gpu import ptx
from relmodel.formats.ssa.launches.flow import Flow
from relmodel.formats.ssa.launches.machine import Launch
from relmodel.formats.ssa.launches.memory import Variable
from relmodel.formats.ssa.launches.threads import Place
from relmodel.formats.ssa.nvptx.addresses import source_names
from relmodel.formats.ssa.nvptx.arguments import Arguments
from relmodel.formats.ssa.nvptx.grid import WARP_SIZE, Grid, Shape
from relmodel.formats.ssa.nvptx.launch import Description, unknown
from relmodel.formats.ssa.nvptx.lowering import Lowering
from relmodel.formats.ssa.nvptx.syntax import Function, Module, parse
from relmodel.formats.ssa.nvptx.variables import Variables
from relmodel.program.architecture import COMMON_NAMES, event_set, relation

ARCHITECTURE = replace(
    ptx.ARCHITECTURE,
    name="PTX kernel",
    own_names={
        "FW": event_set("final writes: none is chosen", "{}"),
        "pco": COMMON_NAMES["pco"],
        "ONLY-SHARED": event_set("proxy fences for shared memory alone"),
        "ONLY-GLOBAL": event_set("proxy fences for global memory alone"),
        "SHARED": event_set("accesses to shared memory"),
        "same-bytes": relation("accesses to just the same bytes"),
        "same-update": relation("from the read of an atomic update to its write"),
        **{name: x for name, x in ptx.ARCHITECTURE.own_names.items() if name != "po"},
        **ptx.KERNEL_NAMES,
        "vloc": relation("same address: a kernel has no aliases", "loc"),
        "scluster": relation("same cluster"),
        "syncbar": relation(
            "from the arrivals at a barrier to its hub, and from there to the waits"
        ),
        "sync_fence": relation(
            "a choice of direction, with no cycle, for each pair of fence.sc in sr",
            r"some-order(([F & SC] ; sr ; [F & SC]) \ id, 0)",
        ),
        "other-space": relation(
            ptx.KERNEL_NAMES["other-space"].meaning,
            r"ONLY-SHARED * (M \ SHARED) | ONLY-GLOBAL * SHARED",
        ),
        "partial-overlap": relation(
            ptx.KERNEL_NAMES["partial-overlap"].meaning, r"loc \ same-bytes"
        ),
    },
)
#: The hardware's limits.
_MOST_IN_BLOCK, _MOST_IN_CLUSTER = 1024, 16
#: With a few accesses each, this many take about ten seconds.
_MOST_THREADS = 1 << 16


def read_launch(source: Source, description: Description) -> Launch:
    module = parse(source)
    kernel = _kernel(module, description)
    grid = _grid(kernel, description)
    variables = Variables(module, grid, description.dynamic_shared_bytes)
    arguments = Arguments(variables.addresses)
    lowering = Lowering(module, variables)
    lowering.kernel(kernel, arguments.parameters(kernel, description))
    fixed = {"%dynamic_smem_size": description.dynamic_shared_bytes, "%envreg1": 0, "%envreg2": 0}
    if description.cooperative:
        # Cooperative groups keep the grid's barrier here.
        address = variables.addresses.add("global", Variable("the grid's workspace", 256, b""))
        fixed["%envreg1"], fixed["%envreg2"] = divmod(address, 1 << 32)

    def registers(place: Place) -> list[Datum]:
        values = list(lowering.code.registers)
        for name, register in lowering.specials.items():
            values[register] = fixed.get(name, grid.special(name, place) or 0)
        return values

    all_start = description.cooperative or len(grid.clusters) == 1
    optional = () if all_start else range(len(grid.clusters))
    return Launch(
        Flow(lowering.code.operations),
        dict(grid.threads()),
        registers,
        {cluster: grid.cluster_name(cluster) for cluster in optional},
        [x for item in description.final.items() for x in arguments.expected(*item)],
        WARP_SIZE,
    )


def _kernel(module: Module, description: Description) -> Function:
    kernels = {x.name: x for x in module.functions.values() if x.is_kernel and x.body}
    name, span = description.kernel, description.spans.get("kernel", module.source.at(0))
    if name in kernels:
        return kernels[name]
    found = [x for x in kernels if name is None or name in source_names(x)]
    if name is not None and not found:
        raise unknown("kernel", name, kernels, span)
    if len(found) != 1:
        hint = f"; choose one with --kernel: {', '.join(found)}" if found else ""
        raise InputError(f"the file has {len(found) or 'no'} kernels{hint}", span)
    return kernels[found[0]]


def _grid(kernel: Function, description: Description) -> Grid:
    def at(key: str) -> Span:
        return description.spans.get(key, kernel.span)

    def shape(key: str, given: Shape | None, directive: str) -> Shape | None:
        if not (numbers := kernel.directives.get(directive)):
            return given
        x, y, z, *_ = *numbers, 1, 1
        if given not in (None, (x, y, z)) or 0 in (x, y, z):
            raise InputError(f"the kernel's {directive} requires a {key} of {x}, {y}, {z}", at(key))
        return x, y, z

    grid = description.grid or (1, 1, 1)
    block = shape("block", description.block, ".reqntid")
    cluster = shape("cluster", description.cluster, ".reqnctapercluster") or (1, 1, 1)
    if not block:
        raise InputError("say how many threads a block has, with --block or --launch", kernel.span)
    most = min(_MOST_IN_BLOCK, prod(kernel.directives.get(".maxntid", block)))
    if prod(block) > most:
        raise InputError(f"a block of this kernel has at most {most} threads", at("block"))
    if prod(cluster) > _MOST_IN_CLUSTER:
        raise InputError(f"a cluster has at most {_MOST_IN_CLUSTER} blocks", at("cluster"))
    if any(a % b for a, b in zip(grid, cluster, strict=True)):
        raise InputError(f"the grid is no multiple of the cluster, which is {cluster}", at("grid"))
    if prod(grid) * prod(block) > _MOST_THREADS:
        text = f"a launch of over {_MOST_THREADS:,} threads; try a smaller grid"
        raise LimitError(text, at("grid"))
    return Grid(grid, block, cluster)
