"""Power."""

from relmodel.tools.synthesis.writers.sketch import branch, fence, load, store
from relmodel.tools.synthesis.writers.writer import Writer

WRITER = Writer(
    architecture="PPC",
    forms=(
        load("p", "lwz r{result},0({address})"),
        store("p", "stw {value},0({address})"),
        *(fence(name, name) for name in ("sync", "lwsync", "eieio", "isync")),
        branch("cmpw r{source},r{source}", "beq {label}", "{label}:"),
    ),
    registers=range(3, 32),
    register="{thread}:r{}",
    operands={
        "value": ("li r1,{number}", "r1"),
        "data": ("xor r1,r{source},r{source}", "addi r1,r1,{number}", "r1"),
        "address": ("r{base}",),
        "addr": ("xor r2,r{source},r{source}", "add r2,r{base},r2", "r2"),
    },
    control_fence="isync",
)
