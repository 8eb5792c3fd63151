"""Loading models and tests, and checking them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from relmodel import files, formats
from relmodel.cat.library import Library
from relmodel.engine.batch import check_batch
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure, Outcome, Result
from relmodel.engine.settings import Settings
from relmodel.errors import InputError, RelmodelError, UnsupportedError
from relmodel.formats import Options
from relmodel.formats.litmus.frame import check_variant
from relmodel.limits import INCLUDE_DEPTH
from relmodel.program.litmus import Test
from relmodel.source import Source, Span

PathLike = str | os.PathLike[str]
#: A test; a file's text; or the path of a file, a folder or an @index.
TestLike = Test | Source | PathLike

_TESTS_PER_BATCH = 1024


def load_model(
    model: PathLike | Source | None = None,
    *,
    include: Iterable[PathLike] = (),
    bell: PathLike | None = None,
    variants: Iterable[str] = (),
    skip: Iterable[str] = (),
) -> Model:
    """Load a file or a bundled model by name. None stands for each architecture's default."""
    library, variants = Library(include), frozenset(variants)
    for variant in variants:
        check_variant(variant)
    source = model if isinstance(model, Source | None) else library.model(os.fspath(model))
    bell_source = library.find(os.fspath(bell)) if bell else None
    return Model(source, library, bell_source, variants, frozenset(skip))


def text(contents: str, name: str = "<string>") -> Source:
    """Wrap the text of a model or a test, to be passed where a path could be."""
    return files.from_text(contents, name)


def find_tests(path: PathLike, span: Span | None = None, depth: int = 0) -> Iterator[str | Failure]:
    """Yield the files that a path stands for: itself, a folder's tests, or an @index's lines."""
    name = os.fspath(path)
    try:
        if os.path.isdir(name):
            suffixes = {".litmus", *formats.SUFFIXES}
            found = sorted(str(x) for x in Path(name).rglob("*") if x.suffix.lower() in suffixes)
            if not found:
                raise InputError(f"the folder {name} holds no tests", span)
            yield from found
        elif name.startswith("@") or os.path.basename(name).startswith("@"):
            if depth > INCLUDE_DEPTH:
                raise UnsupportedError("index files nest too deep; does one list itself?", span)
            index = files.read(name if os.path.exists(name) else name.removeprefix("@"), span)
            offset = 0
            for line in index.text.split("\n"):
                if (entry := line.strip()) and not entry.startswith(("#", "%")):
                    listed = os.path.join(os.path.dirname(index.name), entry)
                    yield from find_tests(listed, index.at(offset), depth + 1)
                offset += len(line) + 1
        elif span and not os.path.exists(name):
            raise InputError(f"cannot find {name}", span)
        else:
            yield name
    except RelmodelError as error:
        yield Failure("", name, "", error)


def read_tests(inputs: Iterable[TestLike], options: Options) -> Iterator[Test | Failure]:
    for given in inputs:
        for item in [given] if isinstance(given, Test | Source) else find_tests(given):
            if isinstance(item, Test | Failure):
                yield item
                continue
            name = item if isinstance(item, str) else item.name
            try:
                found = formats.parse(files.read(item) if isinstance(item, str) else item, options)
            except RelmodelError as error:
                found = [error]
            yield from (x if isinstance(x, Test) else Failure("", name, "", x) for x in found)


def check_all(
    tests: Iterable[TestLike],
    models: Sequence[Model],
    settings: Settings | None = None,
    macros: Source | None = None,
) -> Iterator[list[Result]]:
    """Yield each test's result under each model, in order."""
    options = Options(models[0].variants, macros, models[0].bell)
    parsed = read_tests(tests, options)
    while batch := list(islice(parsed, _TESTS_PER_BATCH)):
        good = [test for test in batch if isinstance(test, Test)]
        results = iter(check_batch(good, models, settings or Settings()))
        for test in batch:
            yield next(results) if isinstance(test, Test) else [test] * len(models)


def check(
    test: TestLike, model: Model | PathLike | Source | None = None, settings: Settings | None = None
) -> Outcome:
    """Check one test, and raise the error if it gets no verdict."""
    loaded = model if isinstance(model, Model) else load_model(model)
    results = [row[0] for row in check_all([test], [loaded], settings)]
    if len(results) != 1:
        raise InputError(f"expected one test, found {len(results)}")
    if isinstance(results[0], Failure):
        raise results[0].error
    return results[0]
