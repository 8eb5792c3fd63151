"""32-bit Arm."""

from relmodel.tools.synthesis.writers.sketch import branch, fence, load, store
from relmodel.tools.synthesis.writers.writer import Writer

WRITER = Writer(
    architecture="ARM",
    forms=(
        load("p", "LDR R{result},[{address}]"),
        store("p", "STR {value},[{address}]"),
        fence("dmb", "DMB"),
        fence("dmb.st", "DMB ST"),
        fence("isb", "ISB"),
        branch("CMP R{source},R{source}", "BNE {label}", "{label}:"),
    ),
    registers=range(2, 13),
    register="{thread}:R{}",
    operands={
        "value": ("MOV R0,#{number}", "R0"),
        "data": ("EOR R0,R{source},R{source}", "ADD R0,R0,#{number}", "R0"),
        "address": ("R{base}",),
        "addr": ("EOR R1,R{source},R{source}", "ADD R1,R{base},R1", "R1"),
    },
    control_fence="isb",
)
