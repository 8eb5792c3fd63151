"""From paths and strings to models and tests. Nothing here needs NumPy."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union, cast

from relmodel import formats
from relmodel.base import files, limits
from relmodel.base.errors import InputError, RelmodelError, UnsupportedError
from relmodel.base.files import PathLike
from relmodel.base.inputs import note_sought
from relmodel.base.memos import one_run
from relmodel.base.source import Source, Span
from relmodel.cat.library import Library, is_bundled
from relmodel.engine.model import Model
from relmodel.engine.outcome import Failure
from relmodel.events.cells import in_cells
from relmodel.formats import Options, tables
from relmodel.formats.litmus.variants import FEATURES, refuse_unsupported
from relmodel.program.dartagnan import DIALECT
from relmodel.program.litmus import Test
from relmodel.running.variants import check_variants

if TYPE_CHECKING:
    import polars as pl

#: A file's text, a test, or the reason why a file could not be read.
Item = Source | Test | Failure
#: Any of those, the path of a file, a folder or an @index, or a recorded execution as a frame.
TestLike: TypeAlias = Union[Item, PathLike, "pl.DataFrame", "pl.LazyFrame"]
Tests = TestLike | Iterable[TestLike]
DIALECTS = ("herd7", "dartagnan")


def listed(given: object) -> list[Any]:
    """Take one thing for a list of one, so that a string is never read letter by letter."""
    if (
        isinstance(given, Iterable)
        and not isinstance(given, str | Source)
        and not tables.is_frame(given)
    ):
        return list(given)
    return [given]


def text(contents: str, name: str = "<string>") -> Source:
    """Wrap the text of a model or a test, to be passed where a path could be."""
    return files.from_text(contents, name)


@one_run()
def load_model(
    model: PathLike | Source | None = None,
    *,
    include: Iterable[PathLike] = (),
    bell: PathLike | Source | None = None,
    variants: Iterable[str] = (),
    skip: Iterable[str] = (),
    defines: Iterable[str] = (),
    label: str | None = None,
    dialect: str = "herd7",
) -> Model:
    """Load a file or a bundled model by name. None stands for each architecture's default."""
    library, variants = Library(listed(include)), frozenset(listed(variants))
    for variant in variants:
        refuse_unsupported(variant)
    if dialect not in DIALECTS:
        raise InputError(f"unknown dialect '{dialect}'; expected {' or '.join(DIALECTS)}")
    source = model if isinstance(model, Source | None) else library.model(os.fspath(model))
    # The bundled models are not Dartagnan's, whatever those beside them in a run are.
    if dialect == "dartagnan" and source and not is_bundled(source):
        variants |= {DIALECT}
    return Model(
        source=source,
        library=library,
        bell=bell if isinstance(bell, Source | None) else library.find(os.fspath(bell)),
        variants=variants,
        skip=frozenset(listed(skip)),
        defines=tuple(listed(defines)),
        label=label,
    )


@one_run()
def load_tests(
    *inputs: TestLike, model: Model | None = None, macros: PathLike | Source | None = None
) -> list[Test]:
    """Read tests, and raise the first error. A model's variants and bell bear on some formats."""
    # Without a model, it is too early to say that a test's variant is unknown.
    options = options_for(model, macros) if model else _reading(Model(), macros)
    tests = []
    for test in read_tests(inputs, options):
        if isinstance(test, Failure):
            raise test.error
        tests.append(test)
    return tests


def options_for(model: Model, macros: PathLike | Source | None) -> Options:
    """Return how tests are read for a run that has one model."""
    return shared_options([model], macros)[0]


def shared_options(models: Iterable[Model], macros: PathLike | Source | None) -> list[Options]:
    """Return how tests are read for each model of a run, equal for those that read them alike."""
    known = check_variants(models)
    distinct: dict[Hashable, Options] = {}
    shared = []
    for model in known.models:
        options = _reading(model, macros)._replace(check_variant=known)
        # Each model has a library of its own, so libraries are compared by where they search.
        key = options._replace(library=None), options.library and tuple(options.library.folders)
        shared.append(distinct.setdefault(key, options))
    return shared


def _reading(model: Model, macros: PathLike | Source | None) -> Options:
    variants = frozenset(map(str.lower, model.variants)) & formats.READING_VARIANTS
    found = macros if isinstance(macros, Source | None) else model.library.find(os.fspath(macros))
    return Options(variants, found, model.bell, model.library if model.bell else None)


def find_tests(path: PathLike) -> Iterator[str | Failure]:
    """Yield the files that a path stands for: itself, a folder's tests, or an @index's lines."""
    return _find_tests(os.fspath(path), None, (), count())


def _find_tests(
    name: str, span: Span | None, within: tuple[str, ...], indexes: Iterator[int]
) -> Iterator[str | Failure]:
    try:
        if name.startswith("@") or os.path.basename(name).startswith("@"):
            index = files.read(name if os.path.exists(name) else name.removeprefix("@"), span)
            if (real := os.path.realpath(index.name)) in within:
                raise InputError(f"the index {index.name} lists itself", span)
            if len(within) > limits.INCLUDE_DEPTH:
                raise UnsupportedError(f"indexes nest more than {limits.INCLUDE_DEPTH} deep", span)
            if next(indexes) > limits.NESTED_INDEXES:
                raise UnsupportedError(f"more than {limits.NESTED_INDEXES} nested indexes", span)
            if not (entries := list(_entries(index))):
                raise InputError(f"the index {index.name} lists no tests", span)
            for entry, place in entries:
                yield from _find_tests(entry, place, (*within, real), indexes)
        elif os.path.isdir(name):
            note_sought(*(folder for folder, _, _ in os.walk(name)))
            suffixes = {".litmus", *formats.SUFFIXES}
            # Hidden files are editors' and archivers' litter, such as ._MP.litmus.
            paths = (x for x in Path(name).rglob("[!.]*") if x.suffix.lower() in suffixes)
            if not (
                tests := sorted(str(x) for x in paths if x.is_file() and tables.may_be_test(x))
            ):
                raise InputError(f"the folder {name} holds no tests", span)
            yield from tests
        elif span and not os.path.exists(name):
            raise InputError(f"cannot find {name}", span)
        else:
            yield name
    except RelmodelError as error:
        note_sought(name)
        yield Failure("", name, "", error)


def _entries(index: Source) -> Iterator[tuple[str, Span]]:
    offset = 0
    for line in index.text.split("\n"):
        if (entry := line.strip()) and not entry.startswith(("#", "%")):
            yield os.path.join(os.path.dirname(index.name), entry), index.at(offset)
        offset += len(line) + 1


def read_items(inputs: Iterable[TestLike]) -> Iterator[Item]:
    """Replace each path by the text of the files that it stands for."""
    for given in inputs:
        if isinstance(given, Item):
            yield given
            continue
        if tables.is_frame(given):
            yield _read(tables.FRAME, partial(tables.from_frame, given))
            continue
        for found in find_tests(cast(PathLike, given)):
            yield _read(found, partial(tables.read, found)) if isinstance(found, str) else found


def _read(name: str, read: Callable[[], Source]) -> Item:
    try:
        return read()
    except RelmodelError as error:
        return Failure("", name, "", error)


def read_once(tests: Tests) -> list[Item]:
    """Read the files that the inputs stand for. One that is named twice counts once."""
    seen: set[Source] = set()
    items = []
    for item in read_items(listed(tests)):
        if isinstance(item, Source):
            if (known := item._replace(name=os.path.abspath(item.name))) in seen:
                continue
            seen.add(known)
        items.append(item)
    return items


def parsed(items: Iterable[Item], options: Options) -> Iterator[Test | Failure]:
    for item in items:
        if isinstance(item, Source):
            for test in formats.parse(item, options):
                if isinstance(test, Test):
                    yield _prepared(test, options)
                else:
                    yield Failure("", item.name, "", test)
        else:
            yield _prepared(item, options) if isinstance(item, Test) else item


def _prepared(test: Test, options: Options) -> Test | Failure:
    try:
        if options.check_variant:
            for variant, span in test.variant_spans.items():
                options.check_variant(variant, span)
        _check_features(test, options)
        with limits.deep_recursion():
            return in_cells(test, options.variants)
    except RelmodelError as error:
        return Failure(test.name, test.span.source.name, "", error.at(test.span))


def _check_features(test: Test, options: Options) -> None:
    """A model must not be told of a feature whose events the test was not given."""
    for variant in FEATURES.keys() & (test.variants | options.variants):
        architecture, span = test.architecture, test.variant_spans.get(variant)
        if FEATURES[variant] not in architecture.features:
            raise UnsupportedError(f"the variant {variant} on {architecture.name}", span)
        if FEATURES[variant] not in test.variants:
            raise InputError(f"the test was loaded without the model's variant {variant}")


def read_tests(inputs: Iterable[TestLike], options: Options) -> Iterator[Test | Failure]:
    return parsed(read_items(inputs), options)
