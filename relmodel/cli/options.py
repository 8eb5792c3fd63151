"""The options that commands share, in herd7's spelling and in the usual one."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

from relmodel.base.errors import InputError, describe

if TYPE_CHECKING:
    from relmodel.base.source import Source
    from relmodel.engine.model import Model
    from relmodel.engine.settings import Settings
    from relmodel.running.configuration import Configuration
    from relmodel.running.loading import TestLike

_INPUT_SUFFIXES = (".litmus", ".test", ".cat", ".bell", ".def", ".cfg", ".ll")


def _flag(parser: argparse.ArgumentParser, *names: str, **details: object) -> None:
    """Add each name with two dashes and with one."""
    spellings = [f"--{x}" for x in names if len(x) > 1] + [f"-{x}" for x in names]
    parser.add_argument(*spellings, **details)  # type: ignore[arg-type]


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, found '{text}'")
    return int(text)


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"expected a positive number, found '{text}'")
    return float(text)


def add_model(parser: argparse.ArgumentParser) -> None:
    """Add -m, which may be repeated, and the options that apply to every model."""
    _flag(
        parser, "model", "m", "cat", action="append", default=[], metavar="MODEL",
        help="a .cat file or a bundled name, maybe with options of its own, in quotes: "
        "'ptx -variant nvlitmus' (default: the architecture's model)",
    )  # fmt: skip
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that apply to models, for a command that names its models otherwise."""
    lists = {"action": "append", "default": []}
    _flag(parser, "include", "I", "set-libdir", **lists, metavar="FOLDER", help="also search here")
    _flag(parser, "variant", **lists, metavar="A,B", help="set variants")
    _flag(parser, "skipcheck", "skipchecks", **lists, metavar="A,B", help="leave out these checks")
    _flag(parser, "define", **lists, metavar="'NAME = EXPR'", help="replace a definition")
    _flag(parser, "conf", **lists, metavar="FILE", help="read options from a herd7 .cfg file")
    _flag(parser, "bell", metavar="FILE", help="a bell file, read before the model")
    _flag(parser, "macros", metavar="FILE", help="the macros of C tests")


def add_limits(parser: argparse.ArgumentParser) -> None:
    _flag(parser, "unroll", type=natural, metavar="N", help="times that a loop may go round again")
    add_timeout(parser, "test")
    _flag(parser, "memory", type=positive, metavar="GB", help="budget for each process (default 2)")


def add_timeout(parser: argparse.ArgumentParser, subject: str) -> None:
    _flag(
        parser, "timeout", type=positive, metavar="SECONDS", help=f"time limit for each {subject}"
    )


def add_workers(parser: argparse.ArgumentParser) -> None:
    """Add the options for running many tests."""
    _flag(
        parser, "jobs", "j", type=natural, default=0, metavar="N",
        help="processes to use (default: every core, if the work is worth it)",
    )  # fmt: skip
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.add_argument(
        "--verdict-only", action="store_true", help="decide with SAT; compute no states or counts"
    )
    _flag(parser, "speedcheck", choices=("false", "true", "fast"), help="herd7's --verdict-only")


def add_format(parser: argparse.ArgumentParser, *choices: str) -> None:
    """The first choice is the default."""
    choices = choices or ("text", "json")
    parser.add_argument("--format", choices=choices, default=choices[0])


def words(lists: Iterable[str]) -> list[str]:
    """Return the names in an option that takes `A,B` and may be repeated."""
    return [word for text in lists for word in text.replace(",", " ").split()]


def _configuration(*scopes: argparse.Namespace) -> Configuration:
    from relmodel.running.configuration import Configuration

    configuration = Configuration([folder for args in scopes for folder in args.include])
    for folder in configuration.include:
        if not os.path.isdir(folder):
            raise InputError(f"-I {folder}: there is no such folder")
    for args in scopes:
        for name in args.conf:
            configuration.read(name)
    return configuration


class _OwnOptions(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"in the model '{self.prog}': {message}")


def model(specification: str | None, args: argparse.Namespace) -> Model:
    """Load one model: a file or a name, which may be followed by options of its own."""
    from relmodel.running.loading import load_model

    name, label, scopes = specification, None, [args]
    if specification and " -" in f" {specification}" and not os.path.isfile(specification):
        parser = _OwnOptions(specification, allow_abbrev=False, add_help=False)
        parser.add_argument("name", nargs="?")
        add_model_options(parser)
        try:
            scopes.append(own := parser.parse_args(shlex.split(specification)))
        except ValueError as error:
            parser.error(str(error))
        if own.macros:
            parser.error("-macros applies to the tests, so give it outside the quotes")
        name, label = own.name, specification
    configuration = _configuration(*scopes)
    loaded = load_model(
        name or configuration.files.get("model"),
        include=configuration.include,
        bell=scopes[-1].bell or args.bell or configuration.files.get("bell"),
        variants=words([*configuration.variants, *(x for s in scopes for x in s.variant)]),
        skip=words([*configuration.skip, *(x for s in scopes for x in s.skipcheck)]),
        defines=[x for s in scopes for x in s.define],
        label=label,
    )
    warn_of_unused_variants(loaded)
    return loaded


def warn_of_unused_variants(model: Model) -> None:
    from relmodel.running.loading import unused_variants

    for variant in unused_variants(model):
        message = f"the model '{model.name()}' never tests the variant '{variant}'"
        print(describe("warning", message, None), file=sys.stderr)


def models(args: argparse.Namespace) -> list[Model]:
    """Load each -m, or else the configured or default model."""
    return [model(specification, args) for specification in args.model or [None]]


def one_model(args: argparse.Namespace) -> Model:
    if len(args.model) > 1:
        raise InputError("this command takes one model; 'relmodel compare' takes several")
    return models(args)[0]


def macros(args: argparse.Namespace) -> Source | None:
    from relmodel.cat.library import Library

    configuration = _configuration(args)
    if args.macros:
        return Library(configuration.include).find(args.macros)
    return configuration.files.get("macros")


def settings(args: argparse.Namespace) -> Settings:
    """Return the settings from whichever of `add_limits` and `add_workers` a command has."""
    from relmodel.engine.settings import Settings

    given, configuration = vars(args), _configuration(args)
    speedcheck = given.get("speedcheck")
    quick = speedcheck != "false" if speedcheck else configuration.verdict_only
    return Settings(
        unroll=configuration.unroll if given.get("unroll") is None else args.unroll,
        timeout=given.get("timeout") or configuration.timeout,
        memory=int(args.memory * 2**30) if given.get("memory") else Settings.memory,
        verdict_only="verdict_only" in given and (args.verdict_only or quick),
        jobs=given.get("jobs", 1),
        scheduler=given.get("scheduler"),
    )


def tests(names: Iterable[str]) -> list[TestLike]:
    """Return the files that arguments stand for; `-` is standard input."""
    from relmodel.base import files
    from relmodel.running.loading import find_tests

    found: list[TestLike] = []
    for name in names:
        found += (
            [files.read_stream(sys.stdin.buffer, "<stdin>")] if name == "-" else find_tests(name)
        )
    return found


def refuse_to_overwrite(output: str, inputs: Iterable[object], models: Iterable[Model]) -> None:
    """The inputs that are strings are taken for paths."""
    paths = [x for x in inputs if isinstance(x, str)] + [x.source.name for x in models if x.source]
    paths += [x.removeprefix("@") for x in paths]
    is_input = os.path.exists(output) and os.path.realpath(output) in map(os.path.realpath, paths)
    if is_input or output.endswith(_INPUT_SUFFIXES) or os.path.basename(output).startswith("@"):
        raise InputError(f"writing {output} would overwrite a test, a model or another input")
