"""x86-64, in AT&T notation."""

from relmodel.tools.synthesis.writers.sketch import fence, load, store, update
from relmodel.tools.synthesis.writers.writer import Writer

WRITER = Writer(
    architecture="X86_64",
    forms=(
        load("p", "movl ({location}),%e{result}"),
        store("p", "movl ${number},({location})"),
        update("xchg", "movl ${number},%e{result}", "xchgl %e{result},({location})"),
        *(fence(name, name) for name in ("mfence", "sfence", "lfence")),
    ),
    registers=("ax", "bx", "cx", "dx", "si", "di", "bp", "sp"),
    register="{thread}:r{}",
)
