"""Pages and plots, from the templates that lie beside the modules that fill them."""

from __future__ import annotations

from jinja2 import Environment, PackageLoader, StrictUndefined

from relmodel.base.errors import printable


def visible(value: object) -> str:
    """Escape the control characters of a text, and keep its lines."""
    return "\n".join(map(printable, str(value).expandtabs().split("\n")))


def environment(package: str | None) -> Environment:
    """Every value is escaped, so users' text stays text. `visible` is a filter."""
    assert package
    made = Environment(
        loader=PackageLoader(package, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    made.filters["visible"] = visible
    return made
