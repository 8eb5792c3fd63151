"""RISC-V."""

from relmodel.tools.synthesis.writers.sketch import branch, fence, load, store, update
from relmodel.tools.synthesis.writers.writer import Writer

_SIDES = ("rw", "r", "w")

WRITER = Writer(
    architecture="RISCV",
    forms=(
        load("p", "lw x{result},0({address})"),
        load("aq", "lw.aq x{result},0({address})"),
        store("p", "sw {value},0({address})"),
        store("rl", "sw.rl {value},0({address})"),
        *(
            update(f"amo{order}", f"amoswap.w{order} x{{result}},{{value}},({{address}})")
            for order in ("", ".aq", ".rl", ".aq.rl")
        ),
        *(
            update(
                f"lr{acquire}-sc{release}",
                f"lr.w{acquire} x{{result}},0({{address}})",
                f"sc.w{release} x{{status}},{{value}},0({{address}})",
            )
            for acquire in ("", ".aq")
            for release in ("", ".rl")
        ),
        *(fence(f"fence.{a}.{b}", f"fence {a},{b}") for a in _SIDES for b in _SIDES),
        fence("fence.tso", "fence.tso"),
        fence("fence.i", "fence.i"),
        branch("bne x{source},x0,{label}", "{label}:"),
    ),
    registers=range(7, 32),
    register="{thread}:x{}",
    operands={
        "value": ("li x5,{number}", "x5"),
        "data": ("xor x5,x{source},x{source}", "ori x5,x5,{number}", "x5"),
        "address": ("x{base}",),
        "addr": ("xor x6,x{source},x{source}", "add x6,x{base},x6", "x6"),
    },
    control_fence="fence.i",
)
