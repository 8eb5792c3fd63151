"""Vulkan, as Dartagnan spells it, with two of its storage classes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from relmodel.tools.synthesis.writers import ptx
from relmodel.tools.synthesis.writers.sketch import Action, Form, fence, load, rare, store, update

_SCOPES = ("sg", "wg", "qf", "dv")
_READ, _WRITE = "r{result}, {location}", "{location}, {value}"
#: Labels, with the words that they stand for.
_CLASSES = {"": "sc0", "-sc1": "sc1"}
_ORDERED = {"": "semsc0", "-sem1": "semsc1", "-sem01": "semsc0.semsc1"}
_ORDERS = {
    "acq": {"acq": "acq", "acqvis": "acq.semvis"},
    "rel": {"rel": "rel", "relav": "rel.semav"},
    "acq_rel": {
        "acqrel": "acq_rel",
        "acqrelav": "acq_rel.semav",
        "acqrelvis": "acq_rel.semvis",
        "acqrelavvis": "acq_rel.semav.semvis",
    },
}


def _semantics(*orders: str) -> dict[str, str]:
    words = (x for order in orders for x in _ORDERS[order].items())
    return {a + b: f".{x}.{y}" for (a, x), (b, y) in product(words, _ORDERED.items())}


def _scoped(scope: str) -> Iterator[Form]:
    for suffix, storage in _CLASSES.items():
        where = f"{scope}.{storage}"
        for x, words in ({"atom": ""} | _semantics("acq")).items():
            yield load(x + suffix, f"ld.atom.{where}{words} {_READ}", scope=scope)
        for x, words in ({"atom": ""} | _semantics("rel")).items():
            yield store(x + suffix, f"st.atom.{where}{words} {_WRITE}", scope=scope)
        for x, words in ({"": ""} | _semantics(*_ORDERS)).items():
            yield update(f"rmw{x}{suffix}", f"rmw.{where}{words} {_READ}, {{value}}", scope=scope)
        yield load(f"vis{suffix}", f"ld.vis.{where} {_READ}", scope=scope)
        yield store(f"av{suffix}", f"st.av.{where} {_WRITE}", scope=scope)
    for x, words in _semantics(*_ORDERS).items():
        yield fence(f"membar{x}", f"membar.{scope}{words}", scope)
    yield load("ali", f"ld.atom.{scope}.sc0 {_READ}", scope=scope, view="alias")
    yield store("ali", f"st.atom.{scope}.sc0 {_WRITE}", scope=scope, view="alias")


def _unscoped() -> Iterator[Form]:
    for (x, words), (suffix, storage) in product(
        {"priv": "", "nonpriv": ".nonpriv"}.items(), _CLASSES.items()
    ):
        yield load(x + suffix, f"ld{words}.{storage} {_READ}")
        yield store(x + suffix, f"st{words}.{storage} {_WRITE}")
    yield load("nonprivali", f"ld.nonpriv.sc0 {_READ}", view="alias")
    yield store("nonprivali", f"st.nonpriv.sc0 {_WRITE}", view="alias")
    yield from (fence(name, name) for name in ("avdevice", "visdevice"))


_COMMON = ("atom", "acq", "rel", "membaracq", "membarrel", "membaracqrel")

# Registers, dependencies and conditions are spelt as in PTX.
WRITER = replace(
    ptx.WRITER,
    architecture="Vulkan",
    forms=(
        *(
            form._replace(rare=form.label not in _COMMON)
            for scope in reversed(_SCOPES)
            for form in _scoped(scope)
        ),
        *rare(*_unscoped()),
        *ptx.WRITER.having(Action.BRANCH),
    ),
    levels=_SCOPES[:-1],
    scopes=_SCOPES,
    heading="P{thread}@sg {sg}, wg {wg}, qf {qf}",
    declarations={"": "{location} = 0", "alias": "{name} aliases {location}"},
    optional_level=None,
)
