"""Verifying one file, as a kernel, a C program or a litmus test."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from relmodel.base import files, limits
from relmodel.base.errors import (
    InputError,
    LimitError,
    OversizeError,
    UnsupportedError,
    suggestion,
)
from relmodel.base.files import PathLike
from relmodel.base.memos import one_run
from relmodel.base.source import Source, words
from relmodel.engine.model import Model
from relmodel.engine.settings import Settings
from relmodel.formats.ssa.llvm.ir import Module
from relmodel.formats.ssa.programs.translation import ARCHITECTURE
from relmodel.running.loading import load_model, load_tests
from relmodel.tools.verify.c_programs import check_program
from relmodel.tools.verify.clang import compiled
from relmodel.tools.verify.findings import Kind, Progress, Verification
from relmodel.tools.verify.litmus import check_litmus
from relmodel.tools.verify.search import Searcher

if TYPE_CHECKING:
    from relmodel.formats.ssa.nvptx.launch import Description

_IN_PROGRAMS = tuple(kind for kind in Kind if kind is not Kind.DIVERGENCE)


def _named(names: Iterable[str], known: Iterable[str], what: str) -> list[str]:
    chosen, known = words([names] if isinstance(names, str) else names), list(known)
    for name in chosen:
        if name not in known:
            hint = suggestion(name, known) or f"; expected {', '.join(known)}"
            raise InputError(f"unknown {what} '{name}'{hint}")
    return chosen


@one_run()
def verify(
    program: PathLike | Source,
    model: Model | PathLike | Source | None = None,
    settings: Settings | None = None,
    *,
    find: Iterable[str] = (),
    progress: str = "fair",
    defines: Iterable[str] = (),
    include: Iterable[PathLike] = (),
    clang: str | None = None,
    macros: PathLike | Source | None = None,
    launch: Description | PathLike | Source | None = None,
    arch: str = "sm_90",
) -> Verification:
    """Check a C program, a kernel or a litmus test for the kinds in `find`, or for all."""
    wanted = _named(find, Kind, "kind of finding") or list(Kind)
    owed = Progress(_named([progress], Progress, "progress guarantee")[0])
    source, settings = files.read(program), settings or Settings()
    model = model if isinstance(model, Model) else load_model(model)
    defines = [defines] if isinstance(defines, str) else defines
    folders = [str(folder) for folder in include]
    if launch is not None or source.name.endswith((".ptx", ".cu")):
        if owed is not Progress.FAIR:
            raise UnsupportedError("--progress is not for kernels, whose progress is that of CUDA")
        from relmodel.tools.verify import kernels, nvcc

        read = partial(nvcc.compiled, source, defines, folders, arch)
        return kernels.verify_kernel(source, read, launch, model, settings, wanted)
    is_c = source.name.endswith((".c", ".i"))
    # LLVM IR whose threads are kernels is a litmus test.
    is_ir = source.name.lower().endswith(".ll") and "amdgpu_kernel" not in source.text
    is_program = is_c or is_ir
    possible = _IN_PROGRAMS if is_program else (Kind.RACE, Kind.HANG)
    if not (kinds := [kind for kind in possible if kind in wanted]):
        if is_program:
            raise InputError("only a kernel has barriers that can diverge", source.at(0))
        raise InputError("a litmus test is checked only for races and hangs", source.at(0))
    searcher = Searcher(model, replace(settings, unroll=None, share=(0, 1)), kinds)
    name, limit = model.name(ARCHITECTURE), None
    try:
        with searcher.budget, limits.deep_recursion():
            if is_program:
                module = Module(compiled(source, defines, folders, clang) if is_c else source)
                check_program(module, model, searcher, settings.unroll, owed)
            else:
                for test in load_tests(source, model=model, macros=macros):
                    name = model.name(test.architecture)
                    check_litmus(test, model, searcher, settings, owed)
    except LimitError as error:
        limit = error
    except OversizeError as error:
        # What follows a semicolon is advice for other commands.
        limit = LimitError(error.message.partition(";")[0], error.span)
    except MemoryError:
        limit = LimitError("out of memory")
    findings = tuple(searcher.findings[kind] for kind in kinds if kind in searcher.findings)
    reason, span = (limit.message, limit.span) if limit else (None, None)
    return Verification(source.name, name, tuple(kinds), findings, reason, span)
