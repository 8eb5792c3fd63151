"""PTX, as Dartagnan spells it."""

from collections.abc import Iterator

from relmodel.tools.synthesis.writers.sketch import Form, branch, fence, load, store, update
from relmodel.tools.synthesis.writers.writer import OptionalLevel, Writer

_SCOPES = ("cta", "cluster", "gpu", "sys")
_ORDERS = {"rlx": "relaxed", "acq": "acquire", "rel": "release", "acqrel": "acq_rel", "sc": "sc"}
_PROXIES = {"alias": "generic", "surface": "surface", "texture": "texture", "constant": "constant"}
_READ, _WRITE = "r{result}, {location}", "{location}, {value}"


def _scoped(scope: str) -> Iterator[Form]:
    for x in ("rlx", "acq"):
        yield load(x, f"ld.{_ORDERS[x]}.{scope} {_READ}", scope=scope)
    for x in ("rlx", "rel"):
        yield store(x, f"st.{_ORDERS[x]}.{scope} {_WRITE}", scope=scope)
    for x in ("rlx", "acq", "rel", "acqrel"):
        yield update(f"atom{x}", f"atom.{_ORDERS[x]}.{scope}.exch {_READ}, {{value}}", scope=scope)
    for x in ("sc", "acqrel", "acq", "rel"):
        yield fence(f"fence{x}", f"fence.{_ORDERS[x]}.{scope}", scope)


WRITER = Writer(
    architecture="PTX",
    forms=(
        *(form for scope in reversed(_SCOPES) for form in _scoped(scope)),
        load("weak", f"ld.weak {_READ}"),
        store("weak", f"st.weak {_WRITE}"),
        load("ali", f"ld.weak {_READ}", view="alias"),
        store("ali", f"st.weak {_WRITE}", view="alias"),
        load("sur", f"suld.weak {_READ}", view="surface"),
        store("sur", f"sust.weak {_WRITE}", view="surface"),
        load("tex", f"tld.weak {_READ}", view="texture"),
        load("con", f"cold.weak {_READ}", view="constant"),
        *(fence(view, f"fence.proxy.{view}") for view in _PROXIES),
        branch("beq r{source}, 0, {label}", "{label}:"),
    ),
    registers=range(1, 100),
    register="P{thread}:r{}",
    operands={
        "value": ("{number}",),
        "data": ("sub r0, r{source}, r{source}", "add r0, r0, {number}", "r0"),
    },
    levels=_SCOPES[:-1],
    scopes=_SCOPES,
    heading="P{thread}@cta {cta},cluster {cluster},gpu {gpu}",
    optional_level=OptionalLevel("cluster", "cta", "P{thread}@cta {cta},gpu {gpu}"),
    declarations={
        "": "{location} = 0",
        **{view: f"{{name}} @ {proxy} aliases {{location}}" for view, proxy in _PROXIES.items()},
    },
    equals=" == ",
)
