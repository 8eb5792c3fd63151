"""AArch64."""

from relmodel.tools.synthesis.writers.sketch import branch, fence, load, rare, store, update
from relmodel.tools.synthesis.writers.writer import Writer

WRITER = Writer(
    architecture="AArch64",
    forms=(
        load("p", "LDR W{result},[{address}]"),
        load("a", "LDAR W{result},[{address}]"),
        load("q", "LDAPR W{result},[{address}]"),
        store("p", "STR {value},[{address}]"),
        store("l", "STLR {value},[{address}]"),
        *(
            update(name.lower(), f"{name} {{value}},W{{result}},[{{address}}]")
            for name in ("SWP", "SWPA", "SWPL", "SWPAL")
        ),
        *(
            update(
                f"{first}-{second}".lower(),
                f"{first} W{{result}},[{{address}}]",
                f"{second} W{{status}},{{value}},[{{address}}]",
            )
            for first in ("LDXR", "LDAXR")
            for second in ("STXR", "STLXR")
        ),
        *(fence(f"dmb.{kind.lower()}", f"DMB {kind}") for kind in ("SY", "LD", "ST")),
        *rare(*(fence(f"dsb.{kind.lower()}", f"DSB {kind}") for kind in ("SY", "LD", "ST"))),
        fence("isb", "ISB"),
        branch("CBNZ W{source},{label}", "{label}:"),
    ),
    registers=range(2, 29),
    register="{thread}:X{}",
    operands={
        "value": ("MOV W0,#{number}", "W0"),
        "data": ("EOR W0,W{source},W{source}", "ADD W0,W0,#{number}", "W0"),
        "address": ("X{base}",),
        "addr": ("EOR W1,W{source},W{source}", "ADD X1,X{base},W1,SXTW", "X1"),
    },
    control_fence="isb",
)
