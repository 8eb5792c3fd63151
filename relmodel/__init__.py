"""relmodel: a weak-memory model checker for cat models."""

from __future__ import annotations

from importlib import import_module

__version__ = "0.1.0"

#: The public names by module. `__init__.pyi` repeats them for type checkers.
_EXPORTS = {
    "analysis.amdgpu.mapping": ("MappingReport", "check_mapping"),
    "analysis.amdgpu.sweep": ("Sweep", "sweep_mappings"),
    "analysis.amdgpu.waits": ("WaitReport", "check_waits"),
    "analysis.benchmark": ("Benchmark", "benchmark"),
    "analysis.campaign": ("Campaign", "read_campaign"),
    "analysis.compare": ("Comparison", "compare"),
    "analysis.explain": ("explain",),
    "analysis.explanation": ("Explanation",),
    "analysis.lint": ("LintReport", "lint"),
    "analysis.names": ("predefined_names",),
    "analysis.profile": ("Profile", "profile"),
    "analysis.races": ("RaceReport", "find_races"),
    "analysis.store": ("read_results",),
    "analysis.synthesis.cycles": ("GeneratedTest", "generate"),
    "analysis.synthesis.saving": ("save_tests",),
    "analysis.synthesis.search": ("Distinction", "distinguish"),
    "api": ("Results", "check", "check_all", "check_many"),
    "engine.model": ("Model",),
    "engine.outcome": ("Failure", "Observation", "Outcome", "Result", "Verdict"),
    "engine.settings": ("Settings",),
    "errors": ("InputError", "LimitError", "RelmodelError", "UnsupportedError"),
    "formats.shaders.dispatch": ("Dispatch",),
    "loading": ("load_model", "load_tests", "text"),
    "program.expressions": ("Address",),
    "program.litmus": ("Test",),
    "report.benchmark": ("benchmark_svg",),
    "report.comparison": ("comparison_csv",),
    "report.comparison_page": ("comparison_html",),
    "report.explanation": ("explanation_text",),
    "report.graph": ("explanation_dot", "explanation_svg"),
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
