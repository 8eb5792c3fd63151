"""What is fuzzed. Each target takes a file's text, and may raise nothing but RelmodelError."""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from relmodel import formats
from relmodel.base import files
from relmodel.engine.settings import Settings
from relmodel.formats.ssa.nvptx import syntax
from relmodel.formats.ssa.nvptx.launch import describe_launch
from relmodel.running import api, loading, log, results
from relmodel.running.configuration import Configuration, Given, Scope
from relmodel.tools.amdgpu.waits import check_waits
from relmodel.tools.compare.campaign import read_campaign
from relmodel.tools.compare.logs import read_expectations
from relmodel.tools.lint.findings import lint
from relmodel.tools.races.finder import Dispatch, find_races
from relmodel.tools.verify.api import verify

#: A run is cut short, as most faults show at its start and many inputs find more of them.
SETTINGS = Settings(timeout=0.05, memory=2**28)
KERNEL_SETTINGS = Settings(timeout=1, memory=2**28)
MODEL = r"^(let|acyclic|empty|irreflexive|with|include) "
KERNEL_TEST = """C macros
{}
P0(int *x, int *y) { write_mb(*x, 1); int r0 = READ(*y) + xchg(x, 2) + cmpxchg(y, 0, 1);  }
exists (0:r0=0)
"""


class Target(NamedTuple):
    run: Callable[[str], object]
    #: Matches the texts that serve as seeds.
    looks_like: str
    #: Our sources whose words the mutator inserts, from the package's folder.
    vocabulary: str


@cache
def default_models():
    return loading.load_model()


def check(test, model, macros=None):
    for result in api.check_many(test, model, SETTINGS, macros):
        results.record(result)
        str(result.error) if hasattr(result, "error") else list(log.block(result))


def litmus(name, text):
    check(loading.text(text, name), default_models())


def bundled(name):
    return files.bundled("litmus") / name


def cat(text):
    tests = [bundled("x86/SB.litmus"), bundled("ptx/MP.test")]
    check(tests, loading.load_model(loading.text(text, "fuzzed.cat")))


def linted(text):
    lint(loading.load_model(loading.text(text, "fuzzed.cat")))


def bell(text):
    tests = [bundled("lisa/MP.litmus"), bundled("c/MP.litmus")]
    check(tests, loading.load_model("sc", bell=loading.text(text, "fuzzed.bell")))


def macros(text):
    check(loading.text(KERNEL_TEST), default_models(), loading.text(text, "fuzzed.def"))


def listing(text):
    check_waits(loading.text(text, "fuzzed.s"), mcpu=None if "gfx" in text else "gfx803")


def shader(text):
    find_races(loading.text(text), Dispatch([4], {"0": [4] * 16}, local_size=[2]))


def program(text):
    verify(loading.text(text, "fuzzed.ll"), default_models(), SETTINGS)


def kernel(text):
    """Launch the first kernel with arguments that fit it, so that it gets to run."""
    source = loading.text(text, "fuzzed.ptx")
    functions = syntax.parse(source).functions.values()
    given = describe_launch(block="2")
    if entry := next((x for x in functions if x.is_kernel), None):
        given = describe_launch(
            kernel=entry.name,
            grid="2",
            block=None if ".reqntid" in entry.directives else "2",
            shared="256",
            arguments=["u32[64]" if x.bits == 64 else "2" for x in entry.parameters],
        )
    verify(source, default_models(), KERNEL_SETTINGS, launch=given)


def launch(text):
    example = bundled("kernels/last_block.ptx")
    verify(example, default_models(), SETTINGS, launch=loading.text(text, "fuzzed.yaml"))


def saved(name, text):
    """Write a file whose paths cannot lead out of the current folder."""
    Path(name).write_text(re.sub(r"\.\.|[~\\/]", "_", text), encoding="utf-8")
    return name


def configuration(text):
    Configuration().within(Scope(conf=[Given(saved("fuzzed.cfg", text))])).model()


def index(text):
    list(loading.find_tests(saved("@fuzzed", text)))


def campaign(text):
    read_campaign(saved("fuzzed.yaml", text))


def expectations(text):
    read_expectations(loading.text(text))


TARGETS = {
    **{
        name.lower(): Target(
            partial(litmus, "fuzzed.litmus"),
            rf"\A\s*{name}\s",
            f"formats/{module.removesuffix('.reader').replace('.', '/')}",
        )
        for name, module in formats.ARCHITECTURES.items()
        if name not in ("Bell", "LLVM")
    },
    "nvlitmus": Target(partial(litmus, "fuzzed.test"), r"^\s*d\d\.b\d", "formats/gpu/nvlitmus"),
    "khronos": Target(partial(litmus, "fuzzed.test"), r"^NEWTHREAD", "formats/gpu/khronos"),
    "llvm": Target(partial(litmus, "fuzzed.ll"), r"^define amdgpu", "formats/ssa/llvm"),
    "program": Target(program, r"^define .*@main\(", "formats/ssa/llvm"),
    "kernel": Target(kernel, r"^\.version [^{]*\.entry", "formats/ssa/nvptx"),
    "launch": Target(launch, r"^arguments:", "formats/ssa/nvptx/launch"),
    "recorded": Target(partial(litmus, "fuzzed.csv"), r"^(\w+,)*thread,kind", "formats/recorded"),
    "listing": Target(listing, r"\A[^|]*\bs_waitcnt[^|]*\Z", "formats/gpu/gcn"),
    "nir": Target(shader, r"^\s*impl\s", "formats/ssa/shaders/nir"),
    "dxil": Target(shader, r"^\s*DXIL MODULE:", "formats/ssa/shaders/dxil"),
    "cat": Target(cat, MODEL, "cat"),
    "lint": Target(linted, MODEL, "cat"),
    "bell": Target(bell, r"^(enum|instructions) ", "cat"),
    "macros": Target(macros, r"^\w+\([A-Z,]*\) .*__", "formats/c/"),
    "cfg": Target(configuration, r"^(model|macros|variant|unroll) \S+$", "running/configuration"),
    "index": Target(index, r"\A(#.*\n)*\S+\.litmus\n", "running/loading"),
    "campaign": Target(campaign, r"^models:", "tools/compare/campaign"),
    "expectations": Target(
        expectations, r"^Observation |^\S+ Forbid", "tools/compare/expectations"
    ),
}
