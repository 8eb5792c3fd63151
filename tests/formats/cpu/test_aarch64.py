from itertools import zip_longest
from pathlib import Path

import pytest

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.running import api, loading

BUNDLED = sorted((Path(__file__).parents[3] / "litmus" / "aarch64").glob("*.litmus"))
POINTERS = "int t[2];" + "".join(
    f"{i}:X20=x; {i}:X21=y; {i}:X22=z; {i}:X23=t; {i}:X9=1;" for i in (0, 1)
)
#: Load buffering is all that it forbids, and it finds dependencies as Arm's model does.
FROM_REGISTERS = """"dependencies from register events"
catdep
include "cos.cat"
let steps = (rf-reg | iico_data | iico_ctrl)+
acyclic [R] ; steps ; [DATA] ; (iico_data | iico_ctrl)+ ; [W] | [R] ; po ; [L] | rfe
"""


def check(*threads, init=POINTERS, final="", model=None):
    columns = [[f"P{i}", *code.split(";")] for i, code in enumerate(threads)]
    if len(columns) == 1:
        columns.append(["P1"])
    rows = "".join(" | ".join(row) + " ;\n" for row in zip_longest(*columns, fillvalue=""))
    return api.check(loading.text(f"AArch64 T\n{{ {init} }}\n{rows}{final}\n"), model)


def load_buffering(code, model=None):
    final = r"exists (0:X0=1 /\ 1:X0=1)"
    partner = "LDR W0,[X20]; STLR W9,[X21]"
    return check(partner, f"LDR W0,[X21]; {code}", final=final, model=model).observation


@pytest.mark.parametrize("path", BUNDLED, ids=lambda path: path.stem)
def test_bundled_tests_have_their_stated_results(path):
    assert f"(* Result: {api.check(path).observation} *)" in path.read_text()


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("MOV W0,#-1", 0xFFFFFFFF),
        ("mov x1, #5; sub x0, xzr, x1, lsl #2", -20),
        ("MOVZ X0,#1,LSL #32; MOVK X0,#0xff", 0x1000000FF),
        ("MOVN W0,#1", 0xFFFFFFFE),
        ("MOV W1,#0x80; ADD X0,XZR,W1,SXTB #2", -512),
        ("MOV W1,#-8; ASR W0,W1,#1", 0xFFFFFFFC),
        ("MOV W1,#1; MOV W2,#33; ROR W0,W1,W2", 0x80000000),
        ("MOV W1,#0xabcd; SBFX X0,X1,#8,#8", -85),
        ("MOV W1,#0xf; MOV W0,#1; BFI W0,W1,#4,#2", 0x31),
        ("MOV W1,#0x11223344; REV W0,W1", 0x44332211),
        ("MOV W1,#0x11223344; REV16 W0,W1", 0x22114433),
        ("MOV W1,#6; RBIT W0,W1", 0x60000000),
        ("MOV W1,#-3; MOV W2,#4; SMULL X0,W1,W2", -12),
        ("MOV X1,#-7; MOV X2,#2; SDIV X0,X1,X2", -3),
        ("MOV X1,#7; UDIV X0,X1,XZR", 0),
        ("MOV W1,#0x7fffffff; CMN W1,#1; MRS X0,NZCV", 0x90000000),
        ("MOV W1,#-1; CMP W1,#1; CSET W0,HI", 1),
        ("MOV W1,#-1; CMP W1,#1; CSETM X0,LT", -1),
        ("CMP X20,X21; CSINC W0,WZR,W9,EQ", 2),
        ("MOV W1,#200; STRB W1,[X20]; LDRSB X0,[X20]", -56),
        ("MOV W1,#-1; STR W9,[X20]; STSMIN W1,[X20]; LDRSW X0,[X20]", -1),
        ("MOV W1,#-1; STR W9,[X20]; STUMIN W1,[X20]; LDRSW X0,[X20]", 1),
        ("STP WZR,W9,[X23]; LDR W1,[X23],#4; LDR W0,[X23]", 1),
        ("MOV W1,#10; L: ADD W0,W0,#2; SUBS W1,W1,#1; B.NE L", 20),
        ("B .+8; MOV W0,#1; ADD W0,W0,#2", 2),
        ("BL F; BL F; B E; F: ADD W0,W0,#3; RET; E:", 6),
        ("ADR X1,L; BR X1; MOV W0,#1; L: ADD W0,W0,#2", 2),
    ],
)
def test_values(code, value):
    outcome = check(code, init=POINTERS + "int64_t 0:X0;", final="locations [0:X0]")
    assert list(outcome.states) == [(value,)]


@pytest.mark.parametrize("model", [None, loading.text(FROM_REGISTERS)], ids=["bundled", "catdep"])
@pytest.mark.parametrize(
    ("code", "observation"),
    [
        ("CMP W0,#1; CSEL W1,W9,W9,EQ; STR W1,[X20]", "Never"),
        ("CMP WZR,#0; CSEL W1,W9,W0,EQ; STR W1,[X20]", "Sometimes"),
        ("EOR W1,W0,W0; CAS W1,W9,[X20]", "Never"),
        ("MOV W1,W0; CAS W1,W9,[X22]; STR W9,[X20]", "Sometimes"),
        ("SWP W0,W1,[X22]; ADD W1,W1,#1; STR W1,[X20]", "Sometimes"),
        ("STP W9,W0,[X23]; STR W9,[X20]", "Sometimes"),
        # herd7 has the opposite of these two.
        ("LDXR W1,[X20]; STXR W2,W0,[X20]", "Never"),
        ("STR W0,[X22],#4; SUB X1,X22,X22; ADD W1,W1,#1; STR W1,[X20]", "Sometimes"),
    ],
)
def test_dependencies(code, observation, model):
    assert load_buffering(code, model) == observation


def test_a_dependency_passes_through_memory():
    assert load_buffering("STR W0,[X22]; LDR W1,[X22]; STR W1,[X20]") == "Never"


@pytest.mark.parametrize(("result", "observation"), [("W1", "Never"), ("WZR", "Sometimes")])
def test_an_atomic_acquires_only_if_it_returns(result, observation):
    reader = f"LDADDA W9,{result},[X21]; LDR W0,[X20]"
    outcome = check("STR W9,[X20]; STLR W9,[X21]", reader, final=r"exists (y=2 /\ 1:X0=0)")
    assert outcome.observation == observation


@pytest.mark.parametrize(
    ("code", "states"),
    [
        ("CAS W0,W9,[X20]", {(0, 1): 2}),
        ("MOV W0,#5; CAS W0,W9,[X20]", {(0, 0): 2}),
        ("LDXR W1,[X20]; STXR W0,W9,[X20]", {(0, 1): 1, (1, 0): 1}),
        ("LDXR W1,[X21]; STXR W0,W9,[X20]", {(1, 0): 1}),
        ("L: LDXR W1,[X20]; STXR W0,W9,[X20]; CBNZ W0,L", {(0, 1): 3}),
    ],
)
def test_counts(code, states):
    assert check(code, final="locations [0:X0; x]").states == states


def test_whole_arrays_and_addresses_of_elements():
    outcome = check("STR W9,[X1]", init="0:X1=v[1]; 0:X9=7; int v[2]={3,4}", final="forall v={3,7}")
    assert outcome.state_lines() == ["v={3,7};"]
    assert outcome.observation == "Always"


def test_code_can_be_read():
    final = 'forall 0:X0=instr:"ADD W4,W4,#1"'
    outcome = check("L: add w4, w4, #0x1; LDR W0,[X1]", init="0:X1=P0:L", final=final)
    assert outcome.observation == "Always"


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        ("LDR W0,[X23,#2]", UnsupportedError, "misaligned"),
        ("STG X1,[X20]", InputError, "needs -variant memtag"),
        ("ADDG X1,X20,#0,#1", UnsupportedError, "memory tags"),
        ("LD1W {Z0.S},P0/Z,[X20]", UnsupportedError, "scalable vectors"),
        ("FADD S0,S1,S2", UnsupportedError, "on vectors"),
        ("PACIA X1,X2", UnsupportedError, "pointer authentication"),
        ("GCSPUSHM X1", UnsupportedError, "guarded control stacks"),
        ("DC ZVA,X20", UnsupportedError, "cache maintenance"),
        ("MRS X0,SCTLR_EL1", UnsupportedError, "system register"),
        ("L: ADR X1,L; STR W9,[X1]", UnsupportedError, "instruction fetch"),
        ("RET", UnsupportedError, "not the address of an instruction"),
        ("LRD W0,[X20]", UnsupportedError, "did you mean"),
        ("LDR W0,X20", InputError, "expected an address"),
        ("LDR W0,[W20]", InputError, "expected an X register"),
        ("ADD W0,W31,#1", InputError, "not a register"),
        ("MOV W0,", InputError, "expected a number"),
        ("DMB ALL", InputError, "expected SY"),
        ("B .+40", InputError, "not an instruction"),
    ],
)
def test_refusals_name_the_feature_and_its_position(code, kind, words):
    with pytest.raises(kind, match=words) as caught:
        check(code)
    assert caught.value.span.line_text.split("|")[0].strip() in code
