"""A kernel and the description of its launch, put together for running."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import isnan, prod

from relmodel.base.errors import InputError, LimitError
from relmodel.base.source import Source, Span
from relmodel.events.traces import Datum, Site
from relmodel.formats.gpu import ptx
from relmodel.formats.ssa.launches.flow import Flow
from relmodel.formats.ssa.launches.machine import Expected, Launch
from relmodel.formats.ssa.launches.memory import Variable
from relmodel.formats.ssa.launches.threads import Place
from relmodel.formats.ssa.nvptx.addresses import Addresses, source_names
from relmodel.formats.ssa.nvptx.grid import WARP_SIZE, Grid, Shape
from relmodel.formats.ssa.nvptx.launch import (
    Alias,
    Argument,
    Buffer,
    Contents,
    Description,
    Element,
    Scalar,
    Structure,
    unknown,
)
from relmodel.formats.ssa.nvptx.lowering import Lowering
from relmodel.formats.ssa.nvptx.syntax import Declaration, Function, Module, parse
from relmodel.formats.ssa.nvptx.variables import Variables
from relmodel.formats.ssa.nvptx.writer import Symbol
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
_MOST_IN_BLOCK, _MOST_IN_CLUSTER, _MOST_THREADS = 1024, 16, 1 << 16
_POINTER = Element("u64")


def read_launch(source: Source, description: Description) -> Launch:
    module = parse(source)
    kernel = _kernel(module, description)
    grid = _grid(kernel, description)
    variables = Variables(module, grid, description.dynamic_shared_bytes)
    arguments = _Arguments(variables.addresses)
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

    clusters = range(
        0 if description.cooperative or len(grid.clusters) == 1 else len(grid.clusters)
    )
    return Launch(
        Flow(lowering.code.operations),
        dict(grid.threads()),
        registers,
        {cluster: grid.cluster_name(cluster) for cluster in clusters},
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
    if prod(block) > (most := min(_MOST_IN_BLOCK, prod(kernel.directives.get(".maxntid", block)))):
        raise InputError(f"a block of this kernel has at most {most} threads", at("block"))
    if prod(cluster) > _MOST_IN_CLUSTER:
        raise InputError(f"a cluster has at most {_MOST_IN_CLUSTER} blocks", at("cluster"))
    if any(a % b for a, b in zip(grid, cluster, strict=True)):
        raise InputError(f"the grid is no multiple of the cluster, which is {cluster}", at("grid"))
    if prod(grid) * prod(block) > _MOST_THREADS:
        raise LimitError(
            f"a launch of over {_MOST_THREADS:,} threads; try a smaller grid", at("grid")
        )
    return Grid(grid, block, cluster)


def _signature(parameters: Sequence[Declaration]) -> str:
    lines = (
        f"  {i}: .{x.type} {x.name}" + (f"[{x.count}]" if x.count != 1 else "")
        for i, x in enumerate(parameters)
    )
    return "\n".join(["; its parameters are", *lines]) if parameters else ""


class _Arguments:
    def __init__(self, addresses: Addresses) -> None:
        self._addresses = addresses
        self._buffers: dict[str, tuple[Buffer, int]] = {}

    def parameters(self, kernel: Function, description: Description) -> list[Symbol]:
        given, wanted, symbols = description.arguments, kernel.parameters, []
        if len(given) != len(wanted):
            text = f"{kernel.name} takes {len(wanted)} arguments, and is given {len(given)}"
            span = description.spans.get("arguments", kernel.span)
            raise InputError(text + _signature(wanted), span)
        for i, (argument, parameter) in enumerate(zip(given, wanted, strict=True)):
            span = argument.span or parameter.span
            data = self._bytes(argument, parameter, span)
            if isinstance(argument.value, Structure):
                data += bytes(-len(data) % parameter.alignment)
            if len(data) != parameter.size or not _is_of_kind(argument, parameter):
                text = f"argument {i} does not fit its parameter of {kernel.name}"
                raise InputError(text + _signature(wanted), span)
            variable = Variable(parameter.name, len(data), data, is_private=True, is_constant=True)
            symbols.append(Symbol("param", self._addresses.add("param", variable)))
        return symbols

    def _bytes(self, argument: Argument, parameter: Declaration | None, span: Span) -> bytes:
        span = argument.span or span
        match value := argument.value:
            case Structure(fields):
                data = b""
                for part in (self._bytes(x, None, span) for x in fields):
                    data += bytes(-len(data) % len(part)) + part
                return data
            case Scalar(of, text):
                try:
                    of = of or Element.named(parameter.type if parameter else "none")
                    return of.pattern(text).to_bytes(of.size, "little")
                except InputError as error:
                    raise error.at(span) from None
            case Buffer(name) if name in self._buffers:
                raise InputError(
                    f"there is already a buffer '{name}'; same_as points to it again", span
                )
            case Buffer(name, of, count, initial):
                data = b"".join(x.to_bytes(of.size, "little") for x in initial)
                data *= count if len(initial) == 1 and any(initial) else 1
                address = self._addresses.add("global", Variable(name, count * of.size, data))
                self._buffers[name] = value, address
            case Alias(name) if name not in self._buffers:
                raise unknown("earlier buffer", name, self._buffers, span)
        return self._buffers[value.name][1].to_bytes(_POINTER.size, "little")

    def expected(self, name: str, contents: Contents) -> Iterator[Expected]:
        if name not in self._buffers:
            raise unknown("buffer", name, self._buffers, contents.span)
        (_, of, count, _), address = self._buffers[name]
        if len(contents.values) not in (1, count):
            text = f"{name} has {count} elements, and {len(contents.values)} final values"
            raise InputError(text, contents.span)
        variable, _ = self._addresses.variable("global", address)
        try:
            values = [of.value(of.pattern(text)) for text in contents.values]
        except InputError as error:
            raise error.at(contents.span) from None
        site = Site(contents.span, contents.span, "")
        for i in range(count):
            value = values[i % len(values)]
            tests = partial(_is, of, value), partial(_complaint, f"{name}[{i}]", of, value)
            yield Expected(variable, i * of.size, of.size, *tests, site)


def _is_of_kind(argument: Argument, parameter: Declaration) -> bool:
    """Whether both are floating-point or neither is. Plain bits may be either."""
    of = argument.value.type if isinstance(argument.value, Scalar) else _POINTER
    kinds = {parameter.type[0], of.name[0] if of else "b"}
    return "b" in kinds or "f" not in kinds or kinds == {"f"}


def _is(of: Element, wanted: float, pattern: int) -> bool:
    return (value := of.value(pattern)) == wanted or (isnan(value) and isnan(wanted))


def _complaint(place: str, of: Element, wanted: float, pattern: int) -> str:
    return f"{place} may end as {of.value(pattern)}, and must be {wanted}"
