"""Whether compiled code allows only what its LLVM IR does."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from relmodel.base import files
from relmodel.base.errors import InputError
from relmodel.base.files import PathLike
from relmodel.base.limits import Budget
from relmodel.base.memos import one_run
from relmodel.base.source import Source
from relmodel.engine.outcome import Outcome
from relmodel.engine.settings import Settings
from relmodel.formats.gpu.gcn.assembly import Listing, read_listing
from relmodel.formats.gpu.gcn.targets import target
from relmodel.formats.ssa.llvm.module import Module, read_module
from relmodel.formats.ssa.llvm.reader import lower_module
from relmodel.program.litmus import Test
from relmodel.running.loading import load_model
from relmodel.tools.amdgpu.comparison import Comparer, Violation, succeeded
from relmodel.tools.amdgpu.llc import llc_name, run_llc
from relmodel.tools.amdgpu.minimize import Need, minimize
from relmodel.tools.amdgpu.progress import StaleSpin
from relmodel.tools.amdgpu.sketches import sketches
from relmodel.tools.explain.explanation import Explanation
from relmodel.tools.explain.findings import explain


@dataclass(frozen=True)
class MappingReport:
    processor: str
    #: The compiler with its version, or the name of the listing that was given.
    origin: str
    #: The variants of gcn.cat that are taken to hold.
    assumed: frozenset[str]
    source: Outcome
    #: What the compiled code allows under no variant.
    target: Outcome
    #: These stand under the assumed variants.
    violations: tuple[Violation, ...]
    #: These are ruled out only by the assumed variants.
    excused: tuple[Violation, ...]
    spins: tuple[StaleSpin, ...]
    #: Each kernel's accesses, waits and invalidations in short, as in `Gy vm inv Rx`.
    sketches: dict[str, str]
    #: None unless asked for.
    needs: tuple[Need, ...] | None
    #: The compiled code as a GCN test, which is run with `settings`.
    compiled: Test = field(repr=False)
    settings: Settings = field(repr=False)

    @property
    def status(self) -> int:
        return int(bool(self.violations or self.spins))

    def explain(self, violation: Violation) -> Explanation:
        """Show an execution of the compiled code that reaches a violation's state."""
        model = load_model(variants=self.assumed if violation.stands(self.assumed) else ())
        return explain(self.compiled, model, self.settings, (), violation.state)


@one_run()
def check_mapping(
    test: PathLike | Source,
    mcpu: str | None = None,
    *,
    asm: PathLike | Source | None = None,
    llc: str | None = None,
    variants: Collection[str] = (),
    minimize: bool = False,
    settings: Settings | None = None,
) -> MappingReport:
    """Compile a test with llc, or take its code from `asm`, and compare the two."""
    comparer = Comparer(variants, settings)
    source = files.read(test)
    module = read_module(source)
    if asm is not None:
        assembly = files.read(asm)
        origin = assembly.name
    elif mcpu:
        lower_module(module)  # Our messages about a test are more to the point than llc's.
        with Budget(comparer.settings.timeout, comparer.settings.memory):
            assembly = run_llc(source, target(mcpu).name, llc)
        origin = llc_name(llc)
    else:
        raise InputError("give --mcpu, such as gfx803 or gfx900, for llc to compile the test")
    return check_listings(comparer, [(module, read_listing(assembly, mcpu))], origin, minimize)[0]


def check_listings(
    comparer: Comparer, pairs: Sequence[tuple[Module, Listing]], origin: str, with_needs: bool
) -> list[MappingReport]:
    subjects = comparer.subjects(pairs)
    comparisons = list(map(succeeded, comparer.compare(subjects)))
    needs = minimize(comparer, subjects, comparisons) if with_needs else [None] * len(subjects)
    return [
        MappingReport(
            processor=subject.listing.target.name,
            origin=origin,
            assumed=comparer.assumed,
            source=subject.allowed,
            target=found.outcome,
            violations=tuple(x for x in found.violations if x.stands(comparer.assumed)),
            excused=tuple(x for x in found.violations if not x.stands(comparer.assumed)),
            spins=found.spins,
            sketches=sketches(subject.module, found.compiled.test),
            needs=need,
            compiled=found.compiled.test,
            settings=comparer.settings,
        )
        for subject, found, need in zip(subjects, comparisons, needs, strict=True)
    ]
