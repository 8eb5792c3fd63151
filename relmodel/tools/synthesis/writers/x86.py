"""32-bit x86, in Intel notation."""

from relmodel.tools.synthesis.writers.sketch import fence, load, store, update
from relmodel.tools.synthesis.writers.writer import Writer

WRITER = Writer(
    architecture="X86",
    forms=(
        load("p", "MOV {result},[{location}]"),
        store("p", "MOV [{location}],${number}"),
        update("xchg", "MOV {result},${number}", "XCHG [{location}],{result}"),
        *(fence(name, name.upper()) for name in ("mfence", "sfence", "lfence")),
    ),
    registers=("EAX", "EBX", "ECX", "EDX", "ESI", "EDI", "EBP", "ESP"),
    register="{thread}:{}",
)
