"""The options that commands share, in herd7's spelling and in the usual one."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from relmodel.base.errors import InputError, RelmodelError
from relmodel.base.source import words as words
from relmodel.cli.parser import Parser
from relmodel.running import herd

if TYPE_CHECKING:
    from relmodel.base.source import Source
    from relmodel.engine.model import Model
    from relmodel.engine.settings import Settings
    from relmodel.running.configuration import Configuration, Drawing, Reporting, Scope
    from relmodel.running.loading import TestLike
    from relmodel.running.selection import Selection

_NO_TIMEOUT = 0.0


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


def _seconds(text: str) -> float:
    return _NO_TIMEOUT if text == "none" else positive(text)


def _count(text: str) -> int | None:
    return None if text == "none" else natural(text)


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
    _flag(parser, "include", "I", **lists, metavar="FOLDER", help="also search here")
    _flag(parser, "set-libdir", metavar="FOLDER", help="search here after those of -I")
    _flag(parser, "variant", **lists, metavar="A,B", help="set variants")
    _flag(
        parser, "dialect", choices=("herd7", "dartagnan"),
        help="whose names a model of a CPU or of C expects (default: herd7)",
    )  # fmt: skip
    _flag(parser, "machsize", metavar="SIZE", help="the size of pieces under -variant mixed")
    _flag(parser, "through", metavar="all|invalid|none", help="all or invalid: apply no axiom")
    _flag(parser, "optace", metavar="true|false|iico", help="true: assume coherence, as herd7 does")
    _flag(parser, "skipcheck", "skipchecks", **lists, metavar="A,B", help="leave out these checks")
    _flag(parser, "define", **lists, metavar="'NAME = EXPR'", help="replace a definition")
    _flag(parser, "conf", **lists, metavar="FILE", help="read options from a herd7 .cfg file")
    _flag(
        parser, "c11", dest="conf", action="append_const", const="cpp11.cfg",
        help="the same as -conf cpp11.cfg, which is in herd7's library",
    )  # fmt: skip
    _flag(parser, "bell", metavar="FILE", help="a bell file, read before the model")
    _flag(parser, "macros", metavar="FILE", help="the macros of C tests")


def add_limits(parser: argparse.ArgumentParser) -> None:
    _flag(parser, "unroll", type=natural, metavar="N", help="times that a loop may go round again")
    add_timeout(parser, "test")
    _flag(parser, "memory", type=positive, metavar="GB", help="budget for each process (default 2)")


def add_timeout(parser: argparse.ArgumentParser, subject: str) -> None:
    _flag(
        parser, "timeout", type=_seconds, metavar="SECONDS", help=f"time limit for each {subject}"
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


def add_drawing(parser: argparse.ArgumentParser) -> None:
    """Add herd7's options for pictures of executions."""
    _flag(
        parser, "show", type=str.lower, choices=herd.SHOW,
        help="draw these allowed executions of each test, into the folder of -o",
    )  # fmt: skip
    _flag(parser, "nshow", type=_count, metavar="N", help="draw at most N for each test")
    # One list keeps their order, as the last word on a name counts.
    names = {"dest": "drawn", "action": "extend", "default": [], "metavar": "A,B"}
    _flag(parser, "doshow", **names, type=partial(_drawn, True), help="draw these relations too")
    _flag(parser, "unshow", **names, type=partial(_drawn, False), help="leave these out")


def add_selection(parser: argparse.ArgumentParser) -> None:
    """Add herd7's options that go by the names of tests."""
    add = partial(_add_keyed, parser, "selecting")
    add("names", "FILE", "run only the tests that are named in this file")
    add("oknames", "A,B", "run only the tests with these names")
    add("excl", "FILE", "leave out the tests that are named in this file")
    add("nonames", "A,B", "leave out the tests with these names")
    add("kinds", "FILE", "replace quantifiers, by lines such as 'SB Forbid'")


def add_reporting(parser: argparse.ArgumentParser) -> None:
    """Add herd7's options for the log."""
    add = partial(_add_keyed, parser, "reporting")
    add("hexa", "true|false", "print the log's values in hexadecimal")
    add("badflag", "NAME", "make the verdict Undef if this flag is raised")
    add("exit", "true|false", "stop at the first test that gets no result")


def _add_keyed(
    parser: argparse.ArgumentParser, group: str, key: str, metavar: str, meaning: str
) -> None:
    """The options of a group go to one list, as the keys and values that a .cfg file would have."""
    _flag(
        parser, key, dest=group, action="append", default=[], type=lambda value: (key, value),
        metavar=metavar, help=meaning,
    )  # fmt: skip


def _drawn(is_drawn: bool, text: str) -> list[tuple[str, bool]]:
    return [(name, is_drawn) for name in words([text])]


def add_format(parser: argparse.ArgumentParser, *choices: str) -> None:
    """The first choice is the default."""
    choices = choices or ("text", "json")
    parser.add_argument("--format", choices=choices, default=choices[0])


def _scope(args: argparse.Namespace, model: str | None = None) -> Scope:
    """A command may lack any of these options."""
    from relmodel.running.configuration import MODES, Given, Scope

    def each(option: str) -> list[Given]:
        return [Given(text) for text in vars(args).get(option, ())]

    def one(text: str | None) -> Given | None:
        return Given(text) if text else None

    return Scope(
        include=each("include"),
        libdir=one(vars(args).get("set_libdir")),
        conf=each("conf"),
        model=one(model),
        bell=one(vars(args).get("bell")),
        macros=one(vars(args).get("macros")),
        variants=each("variant"),
        modes={key: Given(text) for key in MODES if (text := vars(args).get(key))},
        selecting=vars(args).get("selecting", ()),
        dialect=one(vars(args).get("dialect")),
        skip=each("skipcheck"),
        defines=each("define"),
    )


def has_model_options(args: argparse.Namespace) -> bool:
    """Whether any option of `add_model` is given."""
    return bool(args.model) or any(_scope(args))


class _OwnOptions(Parser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _has_options(specification: str) -> bool:
    return " -" in f" {specification}" and not os.path.isfile(specification)


def _own_scope(specification: str) -> Scope:
    if not _has_options(specification):
        return _scope(argparse.Namespace(), specification)
    parser = _OwnOptions("relmodel run", add_help=False)
    parser.add_argument("name", nargs="?")
    add_model_options(parser)
    try:
        own = parser.read(shlex.split(specification))
        if own.macros:
            parser.error("-macros applies to the tests, so give it outside the quotes")
    except (ValueError, InputError) as error:
        reason = error.message if isinstance(error, InputError) else error
        raise InputError(f"in the model '{specification}': {reason}") from None
    return _scope(own, own.name)


def _configuration(args: argparse.Namespace, specification: str | None = None) -> Configuration:
    """Return the options of the run, or of one of its models. They are worked out once."""
    from relmodel.running.configuration import Configuration
    from relmodel.running.selection import Selection

    known: dict[str | None, Configuration] = vars(args).setdefault("configurations", {})
    if specification not in known:
        if specification is None:
            outer = Configuration(selection=Selection() if "selecting" in args else None)
        else:
            outer = _configuration(args)
        scope = _scope(args) if specification is None else _own_scope(specification)
        known[specification] = outer.within(scope)
        for warning in known[specification].warnings[len(outer.warnings) :]:
            print(warning, file=sys.stderr)
    return known[specification]


def _models_configurations(args: argparse.Namespace) -> list[Configuration]:
    return [_configuration(args, specification) for specification in vars(args).get("model", ())]


def model(specification: str | None, args: argparse.Namespace) -> Model:
    """Load one model: a file or a name, which may be followed by options of its own."""
    label = specification if specification and _has_options(specification) else None
    return _configuration(args, specification).model(label)


def models(args: argparse.Namespace) -> list[Model]:
    """Load each -m, or else the configured or default model."""
    from relmodel.running.configuration import check_given_variants

    specifications = args.model or [None]
    loaded = [model(specification, args) for specification in specifications]
    check_given_variants([_configuration(args, x) for x in specifications], loaded)
    return loaded


def loadable_models(
    specifications: Iterable[str | None], args: argparse.Namespace
) -> dict[str | None, Model]:
    """Load models for one run, and leave out those that fail for the caller to report."""
    from relmodel.running.variants import together

    loaded = {}
    for specification in specifications:
        with suppress(RelmodelError):
            loaded[specification] = model(specification, args)
    with suppress(RelmodelError):
        loaded = dict(zip(loaded, together(list(loaded.values())), strict=True))
    return loaded


def one_model(args: argparse.Namespace) -> Model:
    if len(args.model) > 1:
        raise InputError("this command takes one model; 'relmodel compare' takes several")
    return models(args)[0]


def macros(args: argparse.Namespace) -> Source | None:
    return _configuration(args).macros(_models_configurations(args))


def _of_the_one_model(args: argparse.Namespace) -> Configuration:
    return _configuration(args, next(iter(args.model), None))


def drawing(args: argparse.Namespace) -> Drawing:
    return _of_the_one_model(args).drawing(args.show, args.nshow, dict(args.drawn))


def reporting(args: argparse.Namespace) -> Reporting:
    return _of_the_one_model(args).reporting(dict(args.reporting))


def selection(args: argparse.Namespace) -> Selection | None:
    """Return None if every test is run as it is."""
    found = _of_the_one_model(args).selection
    return found if found and found.is_given else None


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return the fields of `Settings` that the command line sets."""
    options = vars(args)
    given = {
        x: options[x] for x in ("unroll", "timeout", "scheduler") if options.get(x) is not None
    }
    if given.get("timeout") == _NO_TIMEOUT:
        given["timeout"] = None
    if options.get("memory"):
        given["memory"] = int(args.memory * 2**30)
    if options.get("jobs"):
        given["jobs"] = args.jobs
    if options.get("verdict_only") or options.get("speedcheck"):
        given["verdict_only"] = args.verdict_only or args.speedcheck != "false"
    return given


def settings(args: argparse.Namespace) -> Settings:
    """Return the settings from whichever of `add_limits` and `add_workers` a command has."""
    given = {"jobs": vars(args).get("jobs", 1)} | given_settings(args)
    if "verdict_only" not in args:  # The command needs states, whatever a .cfg file says.
        given["verdict_only"] = False
    return _configuration(args).settings(_models_configurations(args), **given)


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


def piped_tests() -> list[TestLike]:
    """Return the test on standard input, or those whose files it lists, as herd7 expects."""
    from relmodel.base import files

    piped = files.read_stream(sys.stdin.buffer, "<stdin>")
    lines = (line.strip() for line in piped.text.split("\n"))
    names = [line for line in lines if line and not line.startswith("#")]
    return tests(names) if names and os.path.isfile(names[0]) else [piped]
