"""relmodel: a weak-memory model checker for cat models."""

from __future__ import annotations

from importlib import import_module

__version__ = "0.2.0.dev0"

#: The public names by module. `__init__.pyi` repeats them for type checkers.
_EXPORTS = {
    "tools.amdgpu.mapping": ("MappingReport", "check_mapping"),
    "tools.amdgpu.sweep": ("Sweep", "sweep_mappings"),
    "tools.amdgpu.waits": ("WaitReport", "check_waits"),
    "tools.bench.timing": ("Benchmark", "benchmark"),
    "tools.compare.campaign": ("Campaign", "read_campaign"),
    "tools.compare.comparison": ("Comparison", "compare"),
    "tools.coverage.api": ("coverage",),
    "tools.coverage.page": ("coverage_html",),
    "tools.coverage.results": ("Coverage",),
    "tools.executions.api": ("Executions", "executions", "stream_executions"),
    "tools.explain.findings": ("explain",),
    "tools.explain.explanation": ("Explanation",),
    "tools.lint.findings": ("LintReport", "lint"),
    "tools.names": ("predefined_names",),
    "tools.plan.program": ("plan",),
    "tools.profile.profiler": ("Profile", "profile"),
    "tools.proofs.api": ("Equivalence", "distinguish_both", "distinguish_relations"),
    "tools.races.finder": ("RaceReport", "find_races"),
    "tools.compare.store": ("read_results",),
    "tools.synthesis.cycles": ("GeneratedTest", "generate"),
    "tools.synthesis.saving": ("save_tests",),
    "tools.synthesis.search": ("Distinction", "distinguish"),
    "tools.verify.api": ("verify",),
    "tools.verify.findings": ("Verification",),
    "running.api": ("Results", "check", "check_all", "check_many"),
    "engine.model": ("Model",),
    "engine.outcome": ("Failure", "Observation", "Outcome", "Result", "Verdict"),
    "engine.settings": ("Settings",),
    "base.errors": ("InputError", "LimitError", "RelmodelError", "UnsupportedError"),
    "formats.ssa.shaders.dispatch": ("Dispatch",),
    "running.loading": ("load_model", "load_tests", "text"),
    "program.expressions": ("Address",),
    "program.litmus": ("Test",),
    "tools.bench.report": ("benchmark_svg",),
    "tools.compare.report": ("comparison_csv",),
    "tools.compare.page": ("comparison_html",),
    "tools.explain.report": ("explanation_text",),
    "tools.explain.graph": ("explanation_dot", "explanation_svg"),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    """Import on first use, so that a command loads only what it needs."""
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
