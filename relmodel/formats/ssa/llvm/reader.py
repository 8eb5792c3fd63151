"""Litmus tests in LLVM IR: a module whose kernels are the threads."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from relmodel.base.errors import InputError, UnsupportedError, suggestion
from relmodel.base.source import Source
from relmodel.formats import Options
from relmodel.formats.gpu.gcn.reader import check_lds_users
from relmodel.formats.litmus.final import read_final
from relmodel.formats.litmus.initial import Initial, Syntax
from relmodel.formats.litmus.types import Type
from relmodel.formats.ssa.llvm.kernels import ORDERINGS, SCOPES, Body
from relmodel.formats.ssa.llvm.module import Module, read_module
from relmodel.formats.ssa.operands import scalar
from relmodel.program.architecture import ONE_EVENT_UPDATES, Architecture, event_set, same_scope
from relmodel.program.expressions import Address, Value, signed
from relmodel.program.litmus import Test, Thread

ARCHITECTURE = Architecture(
    name="LLVM",
    default_model="llvm-amdgpu",
    unfilled=ONE_EVENT_UPDATES,
    own_names={
        **{tag: event_set(f"{name} accesses and fences") for name, tag in ORDERINGS.items()},
        **{tag: event_set(f"atomics of {name or 'system'} scope") for name, tag in SCOPES.items()},
        "X": event_set("atomicrmw and successful cmpxchg, each one event in both R and W"),
        "swg": same_scope("same work-group", "WG"),
    },
)

_SYNTAX = Syntax(lambda word: word.removeprefix("%") or None)


def parse(source: Source, _: Options) -> list[Test]:
    return [lower_module(read_module(source))]


def lower_module(module: Module) -> Test:
    frame, source = module.frame, module.frame.source
    bodies = [Body(module, kernel) for kernel in module.kernels]
    _check_lds(module)
    initial = _initial(module, bodies)
    for thread, body in enumerate(bodies):
        initial.types |= {(thread, name): Type(x, x > 1) for name, x in body.bits.items()}
    names = [address.name for address in initial.memory]
    final = read_final(frame, _SYNTAX, initial, len(bodies), lambda: names)
    for observed in final.observed:
        if observed.thread is None:
            continue
        integers = [x for x, bits in bodies[observed.thread].bits.items() if bits]
        if (name := str(observed.place)) not in integers:
            hint = suggestion(name, integers)
            message = f"{module.kernels[observed.thread].name} has no integer %{name}{hint}"
            raise InputError(message, source.at(frame.final.start))
    threads = []
    for body, group in zip(bodies, module.groups, strict=True):
        code, offsets = body.lower()
        threads.append(Thread(tuple(code), offsets, (), (("swg", group),)))
    return Test(
        name=frame.name,
        architecture=ARCHITECTURE,
        span=source.at(0),
        threads=threads,
        memory=initial.memory,
        observed=final.observed,
        shown=final.shown,
        conditions=[final.condition],
        filter=final.filter,
        sizes=initial.sizes,
    )


def _check_lds(module: Module) -> None:
    users: dict[str, set[Hashable]] = {}
    for kernel, group in zip(module.kernels, module.groups, strict=True):
        for name in module.lds & kernel.variables.union(kernel.arguments):
            users.setdefault(name, set()).add(group)
        check_lds_users(users, module.frame.source.at(kernel.offset))


def _initial(module: Module, bodies: Sequence[Body]) -> Initial:
    frame = module.frame
    initial, span = Initial(frame, _SYNTAX), frame.source.at(frame.init.start)
    if initial.registers or initial.lengths:
        raise UnsupportedError("'init:' gives values to single locations only", span)
    memory: dict[Address, Value] = {
        Address(name): 0 for kernel in module.kernels for name in kernel.arguments
    }
    for name, variable in module.variables.items():
        bits = max(8, variable.initial.type.bits)
        number = signed(scalar(variable.initial.value), bits)
        assert isinstance(number, int)
        memory[Address(name)] = number
        initial.types[None, name] = Type(bits, True)
    for body in bodies:
        for name, bits in body.widths.items():
            initial.types.setdefault((None, name), Type(max(8, bits), True))
    for address, value in initial.memory.items():
        if address not in memory:
            hint = suggestion(address.name, [x.name for x in memory])
            raise InputError(f"the test has no location '{address.name}'{hint}", span)
        if not isinstance(value, int):
            raise UnsupportedError("a pointer kept in memory", span)
    initial.memory = memory | initial.memory
    return initial
