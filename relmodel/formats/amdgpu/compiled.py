"""The GCN test that an LLVM IR test becomes once its kernels are compiled."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from relmodel.errors import InputError, UnsupportedError, suggestion
from relmodel.formats.amdgpu import gcn
from relmodel.formats.amdgpu.accesses import Layout
from relmodel.formats.amdgpu.arithmetic import APERTURE, table_entry
from relmodel.formats.amdgpu.assembly import Listing
from relmodel.formats.amdgpu.module import GLOBAL, LDS, Kernel, Module
from relmodel.formats.amdgpu.waves import lower_wave
from relmodel.program.expressions import Address, Value
from relmodel.program.litmus import Test

_ARGUMENTS = Address("@arguments")
#: Where gfx8 finds the LDS aperture, counted from the end of a kernel's own arguments.
_APERTURE_OFFSET = 196


class Compiled(NamedTuple):
    test: Test
    #: For each thread and instruction, its statement in the listing.
    statements: list[tuple[int, ...]]


def compiled_test(module: Module, source_test: Test, listing: Listing, repair: bool) -> Compiled:
    """Keep the test's memory and condition, and take its threads from the listing."""
    span = module.frame.source.at(module.frame.final.start)
    for observed in source_test.observed:
        if observed.thread is not None:
            message = (
                f"{observed.label} does not outlive compilation; store it, and name the location"
            )
            raise UnsupportedError(message, span)
    for name, size in source_test.sizes.items():
        if size != 4:
            raise UnsupportedError(f"{name} is not an i32, and only those are mapped", span)
    threads, statements = [], []
    for kernel, group in zip(module.kernels, module.groups, strict=True):
        if kernel.name not in listing.labels:
            hint = suggestion(kernel.name, listing.labels)
            message = f"{listing.source.name} has no kernel {kernel.name}{hint}"
            raise InputError(message, module.frame.source.at(kernel.offset))
        wave = lower_wave(listing, listing.labels[kernel.name], _layout(module, kernel), repair)
        pointer = f"s{listing.argument_registers.get(kernel.name, 0)}", _ARGUMENTS
        threads.append(gcn.wave_thread(listing, wave, [pointer], group))
        statements.append(wave.statements)
    test = replace(
        source_test,
        architecture=gcn.ARCHITECTURE,
        span=listing.source.at(0),
        threads=threads,
        location_tags=gcn.lds_tags(module.lds),
    )
    return Compiled(test, statements)


def _layout(module: Module, kernel: Kernel) -> Layout:
    constants: dict[Address, Value] = {}
    offset = 0
    for name, space in kernel.arguments.items():
        high = APERTURE if name in module.lds else 0
        words: list[Value] = [Address(name)] if space == LDS else [Address(name), high]
        offset += -offset % (4 * len(words))
        for value in words:
            constants[_ARGUMENTS._replace(offset=offset)] = value
            offset += 4
    constants[_ARGUMENTS._replace(offset=offset + -offset % 8 + _APERTURE_OFFSET)] = APERTURE
    used = sorted(kernel.variables & module.variables.keys())
    constants |= {table_entry(x): Address(x) for x in used if module.variables[x].space == GLOBAL}
    # llc lays out a kernel's LDS variables of one size in the order of their names.
    in_lds = [name for name in used if module.variables[name].space == LDS]
    return Layout(module.lds, {4 * i: name for i, name in enumerate(in_lds)}, constants)
