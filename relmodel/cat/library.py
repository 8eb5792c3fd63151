"""Where models and the files that they include are found."""

from __future__ import annotations

import os
from collections.abc import Iterable
from glob import glob

from relmodel.base import files, inputs
from relmodel.base.errors import InputError, suggestion
from relmodel.base.source import Source, Span


class Library:
    """Searches as herd7 does, then beside the including file, then among the bundled models.

    It keeps what it has read, so a copy sent to another process needs no file system.
    """

    def __init__(self, folders: Iterable[str | os.PathLike[str]] = ()) -> None:
        self.folders = ["", *(os.fspath(folder) for folder in folders)]
        if herdlib := os.environ.get("HERDLIB"):
            self.folders.append(herdlib)
        self.found: dict[tuple[str, str | None], Source] = {}

    def find(self, name: str, span: Span | None = None) -> Source:
        """Return the file that the text at `span`, or else the user, calls `name`."""
        beside = os.path.dirname(span.source.name) if span else None
        if (name, beside) not in self.found:
            bundled = str(files.bundled("cat"))
            # A user's file that happens to share a name must not change a bundled model.
            before = [] if beside == bundled else [*self.folders, *filter(None, [beside])]
            folders = [*before, bundled]
            paths = [os.path.join(folder, name) for folder in folders]
            path = next(filter(os.path.isfile, paths), None)
            if path is None:
                inputs.note_sought(*paths)
                near = [x for folder in folders for x in glob("*.cat", root_dir=folder)]
                hint = suggestion(name, near) or "; -I FOLDER adds a folder to search"
                raise InputError(f"cannot find {name}{hint}", span)
            self.found[name, beside] = files.read(path, span)
        return self.found[name, beside]

    def model(self, name: str, span: Span | None = None) -> Source:
        """Return a model given as a file, or as a bundled name without `.cat`."""
        if name in bundled_names() and not os.path.isfile(name):
            return self.find(str(files.bundled("cat") / f"{name}.cat"))
        return self.find(name, span)


def is_bundled(source: Source) -> bool:
    """Whether this is a bundled file, or an unchanged copy such as `relmodel examples` makes."""
    original = files.bundled("cat") / os.path.basename(source.name)
    return os.path.isfile(original) and files.read(original).text == source.text


def bundled_names() -> list[str]:
    return sorted(path.stem for path in files.bundled("cat").glob("*.cat"))
