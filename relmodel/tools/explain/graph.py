"""An explanation as a Graphviz picture."""

from __future__ import annotations

import subprocess

from relmodel import formats
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.program.architecture import Architecture
from relmodel.tools.explain.drawing import drawn
from relmodel.tools.explain.explanation import Explanation
from relmodel.tools.explain.graph_edges import Picture, pictures

#: Our pictures come laid out, so a run of Graphviz that takes this long has hung.
_SECONDS = 60


def explanation_dot(explanation: Explanation, index: int = 0) -> str:
    """Return one of the `pictures` in the DOT language; a bare title if there are none."""
    found = pictures(explanation)
    if not 0 <= index < max(1, len(found)):
        raise InputError(f"there is no picture {index + 1}: this explanation has {len(found)}")
    architecture = formats.architecture(explanation.architecture)
    heading = f"{explanation.test} under {explanation.model}"
    return picture_dot("explanation", heading, found[index] if found else None, architecture)


def picture_dot(
    identifier: str, heading: str, picture: Picture | None, architecture: Architecture
) -> str:
    title = picture.title if picture else "No candidate execution reaches the outcome"
    statements = drawn(heading, title, picture, architecture)
    return f"digraph {identifier} {{\n" + "".join(f"  {line}\n" for line in statements) + "}\n"


def explanation_svg(explanation: Explanation, index: int = 0) -> str:
    """Return a picture as an `<svg>` element, which is also a whole file. It needs Graphviz."""
    return rendered(explanation_dot(explanation, index))


def rendered(dot: str) -> str:
    """Return one graph as SVG."""
    source = dot.encode(errors="replace")
    try:
        done = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, timeout=_SECONDS)
    except FileNotFoundError:
        raise UnsupportedError("SVG needs Graphviz's 'dot' program; --dot works without") from None
    except subprocess.TimeoutExpired:
        raise UnsupportedError(f"Graphviz did not finish within {_SECONDS} s") from None
    _, opening, rest = done.stdout.decode(errors="replace").partition("<svg")
    if done.returncode or not opening:
        raise UnsupportedError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return opening + rest
