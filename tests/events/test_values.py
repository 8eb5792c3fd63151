"""Values, addresses, branches and widths, in RISC-V and x86."""

import pytest

from relmodel import Address, InputError, Settings, check, text
from tests.families import columns


def states(init, threads, places, model=None, architecture="RISCV", **settings):
    test = text(columns(f"{architecture} T", init, threads, f"locations [{places}]"))
    return set(check(test, model, Settings(**settings)).states)


@pytest.mark.parametrize("other", [["DEC [x]"], ["MOV EAX,[x]", "DEC EAX", "MOV [x],EAX"]])
def test_no_value_comes_round_to_the_instruction_that_made_it(other):
    assert states("", [["INC [x]"], other], "x", None, "X86") == {(-1,), (0,), (1,)}


def test_a_filter_can_rule_out_a_null_dereference():
    threads = [["sd a1,0(a0)"], ["ld a2,0(a0)", "lw a3,0(a2)"]]
    test = columns(
        "RISCV T", "x=3; 0:a0=p; 0:a1=x; 1:a0=p;", threads, "filter (1:a2=x) exists 1:a3=3"
    )
    assert check(text(test)).observation == "Always"
    with pytest.raises(InputError, match="used as an address"):
        check(text(test.replace("1:a2=x", "1:a3=3")))


def test_pointers_are_followed():
    threads = [["sd a1,0(a0)"], ["ld a2,0(a0)", "lw a3,0(a2)"]]
    found = states("p=x; x=1; y=2; 0:a0=p; 0:a1=y; 1:a0=p;", threads, "1:a2; 1:a3")
    assert found == {(Address("x"), 1), (Address("y"), 2)}


def test_only_an_allowed_null_dereference_is_an_error():
    own_write = [["sd a1,0(a0)", "ld a2,0(a0)", "lw a3,0(a2)"]]
    assert states("x=7; 0:a0=p; 0:a1=x;", own_write, "0:a3") == {(7,)}
    with pytest.raises(InputError, match="0 is used as an address") as raised:
        states("0:a0=p;", [["ld a2,0(a0)", "lw a3,0(a2)"]], "0:a3")
    assert raised.value.span.line == 5


def test_widths():
    code = [["li a1,200", "sb a1,0(a0)", "lb a2,0(a0)", "lbu a3,0(a0)", "slli a4,a1,32"]]
    assert states("0:a0=x; uint64_t 0:a4;", code, "0:a2; 0:a3; 0:a4") == {(-56, 200, 200 << 32)}


def test_a_loop_that_reaches_its_bound_says_so():
    threads = [["li a1,1", "sw a1,0(a0)"], ["spin:", "lw a2,0(a0)", "beqz a2,spin"]]
    test = text(columns("RISCV T", "0:a0=x; 1:a0=x;", threads, "forall (1:a2=1)"))
    outcome = check(test, settings=Settings(unroll=4))
    assert (outcome.states, outcome.cut_loops) == ({(1,): 5}, True)


def test_a_store_conditional_may_fail():
    code = ["lr.w a2,(a0)", "addi a2,a2,1", "sc.w a3,a2,(a0)"]
    assert states("0:a0=x; 1:a0=x;", [code, code], "0:a3; 1:a3; x") == {
        (0, 0, 2), (0, 1, 1), (1, 0, 1), (1, 1, 0),
    }  # fmt: skip


@pytest.mark.parametrize(
    ("architecture", "increment", "totals"),
    [
        ("X86", "LOCK; INC [x]", {2}),
        ("X86", "add [x],$1", {1, 2}),
        ("X86_64", "lock addq $1,(x)", {2}),
        ("X86_64", "incl (x)", {1, 2}),
    ],
)
def test_only_locked_updates_are_atomic(architecture, increment, totals):
    assert states("", [[increment]] * 2, "x", None, architecture) == {(x,) for x in totals}


def test_x86_compares_and_branches():
    code = [["movl $-1,%eax", "cmpl $1,%eax", "jl less", "movl $7,%ebx", "less:", "seta %cl"]]
    assert states("", code, "0:eax; 0:rbx; 0:rcx", None, "X86_64") == {(-1, 0, 1)}


@pytest.mark.parametrize("condition", ["0:a0 < 3", "not (0:a0 < 3)", "0:a0 >= 0:a1"])
def test_a_condition_cannot_put_an_address_in_order(condition):
    test = columns("RISCV T", "p=x; 0:a2=p;", [["ld a0,0(a2)"]], f"exists ({condition})")
    with pytest.raises(InputError, match="by order") as raised:
        check(text(test))
    assert condition in raised.value.span.line_text


def test_an_address_in_a_condition_has_no_order():
    with pytest.raises(InputError, match="compares numbers"):
        check(text(columns("RISCV T", "x=1;", [["li a0,2"]], "exists (0:a0 < x)")))


@pytest.mark.parametrize(
    "condition", ["~0:a0=x /\\ 0:a0 < 3", "~(0:a0 < 3) /\\ 0:a0=2 \\/ 0:a0=x", "0:a0=2 => 0:a0 > 2"]
)
def test_a_condition_can_rule_the_address_out(condition):
    threads = [["ld a0,0(a2)"], ["sd a1,0(a2)"]]
    test = columns("RISCV T", "p=x; 0:a2=p; 1:a2=p; 1:a1=2;", threads, f"exists ({condition})")
    verdict = check(text(test)).verdict
    assert (verdict.positive, verdict.negative) == (1, 1)


def test_an_address_in_a_rejected_execution_needs_no_order():
    code = [["sd a1,0(a2)", "ld a0,0(a2)"]]
    test = columns("RISCV T", "p=x; 0:a1=2; 0:a2=p;", code, "locations [0:a2] exists (0:a0 < 3)")
    assert check(text(test)).observation == "Always"


def test_a_value_cycle_beside_an_address_can_be_put_in_order():
    copy = ["lw a0,0(a1)", "andi a0,a0,1", "sw a0,0(a2)"]
    init, final = "0:a1=x; 0:a2=y; 1:a1=y; 1:a2=x;", "locations [0:a1] exists (0:a0 > 0)"
    outcome = check(text(columns("RISCV T", init, [copy, copy], final)), text('"lax"'))
    assert outcome.observation == "Sometimes"
