"""The variant deps, under which the ways that a thread does not take have events too."""

import pytest

import relmodel
from relmodel import UnsupportedError
from tests import families

SKIP = ["LDR W0,[X1]", "CBZ W0,over", "MOV W3,#5", "over: STR W3,[X2]"]


def check(code, model="", others=(), final="locations [0:X3; y]", arch="AArch64"):
    init = "0:X1=x; 0:X2=y; 0:X3=1;" + "1:X2=y;" * len(others)
    test = families.columns(f"{arch} t", init * (arch == "AArch64"), [code, *others], final)
    source = relmodel.text(f"flag ~empty SPEC as speculates\n{model}")
    return relmodel.check(relmodel.text(test), relmodel.load_model(source, variants="deps"))


def test_what_is_speculated_leaves_no_trace_in_the_final_state():
    outcome = check(SKIP, others=[["LDR W0,[X2]"]], final="locations [0:X3; 1:X0; y]")
    assert (set(outcome.states), outcome.flags) == ({(1, 0, 1), (1, 1, 1)}, {"speculates"})


def test_program_order_is_a_tree():
    model = """
        flag ~empty [R & EXEC] ; po ; [SPEC & W] as forks
        flag ~empty [SPEC] ; (po | po^-1) ; [EXEC & W] as joins
        flag ~empty [SPEC & W] ; same-static ; [EXEC & W] as twice
        flag ~empty [Wreg] ; rf-reg ; iico_data ; [EXEC & W] as leaks
    """
    assert check(SKIP, model).flags == {"speculates", "forks", "twice"}


def test_a_speculated_branch_goes_both_ways_and_a_speculated_load_may_read_nothing():
    code = ["CBNZ W3,end", "CBZ W3,over", "NOP", "over: LDR W0,[X1]", "end:"]
    assert sum(check(code).states.values()) == 4


@pytest.mark.parametrize(
    ("code", "arch", "message"),
    [
        (["top: LDR W0,[X1]", "CBNZ W0,top"], "AArch64", "speculating a loop"),
        (["SVC #0"], "AArch64", "system instructions"),
        (["nop"], "RISCV", "deps on RISCV"),
    ],
)
def test_refusals(code, arch, message):
    with pytest.raises(UnsupportedError, match=message):
        check(code, final="exists true", arch=arch)


def test_a_model_that_knows_nothing_of_speculation_is_refused():
    test = families.columns("AArch64 t", "", [["NOP"]], "exists true")
    with pytest.raises(UnsupportedError, match="speculated events under a model"):
        relmodel.check(relmodel.text(test), relmodel.load_model(variants="deps"))
