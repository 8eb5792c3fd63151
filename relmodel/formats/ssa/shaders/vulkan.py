"""Accesses and barriers as a Vulkan litmus test."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from relmodel.base.memos import memo
from relmodel.base.source import Span
from relmodel.formats.gpu import vulkan
from relmodel.formats.gpu.dartagnan import thread_scopes
from relmodel.formats.ssa.shaders.steps import Kind, Ordering, Scope, Storage
from relmodel.program.instructions import Instruction
from relmodel.program.litmus import Test, Thread

_CLASSES = {Storage.BUFFER: "sc0", Storage.SHARED: "sc1"}
#: Every access is taken to be coherent, as OpenCL and Direct3D kernels have nothing to say so.
#: Atomics are relaxed, since both languages order them only with barriers.
_ACCESSES = {
    Kind.LOAD: "ld.vis.dv.{} r0, {}",
    Kind.STORE: "st.av.dv.{} {}, 1",
    Kind.ATOMIC_LOAD: "ld.atom.dv.{} r0, {}",
    Kind.ATOMIC_STORE: "st.atom.dv.{} {}, 1",
    Kind.UPDATE: "rmw.atom.dv.{} r0, {}, 1",
}


class CellAccess(NamedTuple):
    kind: Kind
    storage: Storage
    cell: str = "cell"


class Actor(NamedTuple):
    """An invocation, or as much of it as matters."""

    workgroup: int
    subgroup: int
    code: tuple[CellAccess | Ordering, ...]


def as_test(actors: Sequence[Actor], span: Span) -> Test:
    threads = []
    for actor in actors:
        code = tuple(_instruction(text) for step in actor.code for text in _texts(step))
        scopes = thread_scopes(vulkan.LEVELS, (0, actor.workgroup, actor.subgroup))
        threads.append(Thread(code, [span.offset] * len(code), (), scopes))
    return Test("kernel", vulkan.ARCHITECTURE, span, threads, {}, (), 0, ())


@memo(1024)
def _instruction(text: str) -> Instruction:
    return Instruction(text, tuple(vulkan.lower(text)))


def _texts(step: CellAccess | Ordering) -> Iterator[str]:
    if isinstance(step, CellAccess):
        yield _ACCESSES[step.kind].format(_CLASSES[step.storage], step.cell)
        return
    # A Vulkan barrier of ours has one scope, so the memory side becomes fences around it.
    classes = "".join(f".sem{_CLASSES[x]}" for x in sorted(step.storage)) if step.memory else ""
    if classes and step.release:
        yield f"membar.rel.{step.memory}{classes}"
    if step.execution:
        yield f"cbar.{step.execution} {int(step.execution is Scope.SUBGROUP)}"
    if classes and step.acquire:
        yield f"membar.acq.{step.memory}{classes}"
