"""How a test's variants and header lines set up each processor."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeVar

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.formats.litmus.frame import Frame
from relmodel.formats.litmus.variants import FEATURES

T = TypeVar("T")


class Handling(StrEnum):
    """What follows a fault in a thread that has no handler."""

    STOP = "stop"
    SKIP = "skip"
    RETRY = "retry"


_HANDLINGS = {
    **dict.fromkeys(("fatal", "precise"), Handling.STOP),
    **dict.fromkeys(("skip", "faulttonext"), Handling.SKIP),
    **dict.fromkeys(("handled", "imprecise"), Handling.RETRY),
}
#: The directions, R and W, in which tag checks are asynchronous.
_ASYNCHRONOUS = {
    **dict.fromkeys(("sync", "synchronous"), ""),
    **dict.fromkeys(("async", "asynchronous"), "RW"),
    **dict.fromkeys(("asym", "asymmetric"), "W"),
}
_UPDATES = r"(?:P?([0-9]{1,6}):)?(SW|HA|HD)"
_THREAD = r"P?([0-9]{1,6})"


class Updates(NamedTuple):
    """What the hardware sets in descriptors, where software would otherwise get a fault."""

    access_flag: bool = False
    dirty_state: bool = False


class Mode(NamedTuple):
    translates: bool
    #: Whether the addresses of descriptors are translated too.
    translates_tables: bool
    fetches: bool
    #: The directions in which tags are checked, and those in which that is asynchronous.
    checked: str
    asynchronous: str
    handling: Handling
    updates: Updates
    #: What the hardware of any thread sets.
    any_updates: Updates
    is_el0: bool
    #: Whether a bare RET, or a branch out of the code, ends the thread, as under telechat.
    ends_at_return: bool


def _words(frame: Frame, key: str, pattern: str, example: str) -> list[re.Match[str]]:
    """Return the words of a header line."""
    matches = []
    for word in frame.setting(key).replace(",", " ").split():
        if not (match := re.fullmatch(pattern, word, re.IGNORECASE)):
            span = frame.setting_position(key)
            raise InputError(f"expected a line such as {key}={example}, found '{word[:40]}'", span)
        matches.append(match)
    return matches


def _chosen(frame: Frame, given: Collection[str], choices: Mapping[str, T], default: T) -> T:
    """The test's own variants come before those of the command line."""
    if own := [choices[x] for x in frame.variants if x in choices]:
        return own[-1]
    names = sorted(x for x in given if x in choices)
    if len({choices[x] for x in names}) > 1:
        raise InputError(f"the variants {' and '.join(names)} contradict each other")
    return choices[names[0]] if names else default


def model_variants(frame: Frame, given: Collection[str]) -> frozenset[str]:
    """Return the variants that the model is to see. Tests that agree on them share queries."""
    features = {FEATURES[x] for x in (*frame.variants, *given) if x in FEATURES}
    others = frame.variants.keys() - FEATURES.keys() - _HANDLINGS.keys() - _ASYNCHRONOUS.keys()
    caches = {x[0].lower() for x in _words(frame, "CacheType", "DIC|IDC", "IDC")}
    return frozenset({*others, *features, *caches, *(["idc"] if caches else [])})


def _updates(words: Sequence[re.Match[str]], thread: int | None) -> Updates:
    """Return what one thread's hardware sets, or with None what any does."""
    own = {x[2].upper() for x in words if thread is None or not x[1] or int(x[1]) == thread}
    if any(x[1] and int(x[1]) == thread and x[2].upper() == "SW" for x in words):
        return Updates()
    return Updates(bool(own & {"HA", "HD"}), "HD" in own)


def modes_of(frame: Frame, given: Collection[str], threads: int) -> list[Mode]:
    variants = {FEATURES.get(x, x) for x in (*frame.variants, *given)}
    translates, updating = "vmsa" in variants, _words(frame, "TTHM", _UPDATES, "P1:HA")
    at_el0 = {int(x[1]) for x in _words(frame, "EL0", _THREAD, "P0,P1")}
    checked = ""
    if "memtag" in variants:
        checked = "W" if "store-only" in variants else "RW"
    asynchronous = _chosen(frame, given, _ASYNCHRONOUS, "")
    handling = _chosen(frame, given, _HANDLINGS, Handling.STOP)
    if translates and not variants.isdisjoint(("noptebranch", "nobranch")):
        raise UnsupportedError("translation without branching events (variant noptebranch)")
    if translates and checked and asynchronous:
        raise UnsupportedError("asynchronous tag checks together with virtual memory")
    return [
        Mode(
            translates=translates,
            translates_tables=translates and not variants.isdisjoint(("pte2", "pte-squared")),
            fetches="ifetch" in variants,
            checked=checked,
            asynchronous=asynchronous,
            handling=handling,
            updates=_updates(updating, thread),
            any_updates=_updates(updating, None),
            is_el0=thread in at_el0,
            ends_at_return="telechat" in variants,
        )
        for thread in range(threads)
    ]
