"""The GCN test that an LLVM IR test becomes once its kernels are compiled."""

from __future__ import annotations

from dataclasses import replace
from math import ceil
from typing import NamedTuple

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.formats.gpu.gcn import reader as gcn
from relmodel.formats.gpu.gcn.accesses import Layout
from relmodel.formats.gpu.gcn.assembly import Descriptor, Listing
from relmodel.formats.gpu.gcn.operands import APERTURE, table_entry
from relmodel.formats.gpu.gcn.waves import lower_wave
from relmodel.formats.ssa.llvm.module import GLOBAL, LDS, Kernel, Module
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
        descriptor = listing.descriptors.get(kernel.name, Descriptor())
        offsets = _lds_offsets(module, kernel, descriptor)
        layout = Layout(module.lds, offsets, _constants(module, kernel))
        wave = lower_wave(listing, listing.labels[kernel.name], layout, repair)
        pointer = f"s{descriptor.arguments}", _ARGUMENTS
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


def _constants(module: Module, kernel: Kernel) -> dict[Address, Value]:
    constants: dict[Address, Value] = {}
    offset = 0
    for name, space in kernel.arguments.items():
        high = APERTURE if name in module.lds else 0
        words: list[Value] = [Address(name)] if space == LDS else [Address(name), high]
        offset = _aligned(offset, 4 * len(words))
        for value in words:
            constants[_ARGUMENTS._replace(offset=offset)] = value
            offset += 4
    constants[_ARGUMENTS._replace(offset=_aligned(offset, 8) + _APERTURE_OFFSET)] = APERTURE
    return constants | {table_entry(x): Address(x) for x in _variables(module, kernel, GLOBAL)}


def _aligned(offset: int, alignment: int) -> int:
    return ceil(offset / alignment) * alignment


def _variables(module: Module, kernel: Kernel, space: int) -> list[str]:
    return sorted(x for x in kernel.variables if module.variables[x].space == space)


def _lds_offsets(module: Module, kernel: Kernel, descriptor: Descriptor) -> dict[int, str]:
    """No listing says where llc put them: variables of one size and alignment go by name."""
    names = _variables(module, kernel, LDS)
    alike = all(module.variables[name].alignment in (None, 4) for name in names)
    if names[1:] and not (alike and descriptor.lds_bytes in (None, 4 * len(names))):
        message = "cannot tell where this kernel's LDS variables are; make them arguments"
        raise UnsupportedError(message, module.frame.source.at(kernel.offset))
    return {4 * i: name for i, name in enumerate(names)}
