"""MIPS: values by the manual, and the default model."""

import pytest

import relmodel
from relmodel import InputError, UnsupportedError
from relmodel.base import files
from tests import families


def check(code, final="locations [0:v0]"):
    init = "0:a0=x; int64_t 0:v0;"
    return relmodel.check(relmodel.text(families.columns("MIPS t", init, [code.split(";")], final)))


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("lui $2,0x8000", -(2**31)),
        ("lui $3,0x7fff;addu $2,$3,$3", -0x20000),
        ("lui $3,0x7fff;daddu $2,$3,$3", 0xFFFE0000),
        ("addiu $2,$0,0xffff", -1),
        ("ori $2,$zero,0xffff", 0xFFFF),
        ("li t0,-1;sltu v0,zero,t0", 1),
        ("li t0,-1;slti v0,t0,0", 1),
        ("li t0,-1;srl v0,t0,28", 15),
        ("li t0,3;dsllv v0,t0,t0", 24),
        ("li t0,0x1234;dext v0,t0,4,8", 0x23),
        ("nor v0,zero,zero", -1),
        ("li $0,1;move v0,$0", 0),
        ("li t0,-1;sb t0,(a0);lbu v0,0(a0)", 255),
        ("li t0,-1;sw t0,(a0);lw v0,0(a0)", -1),
        ("li t0,-1;bgez t0,L;li v0,1;L:", 1),
        ("li v0,5;sc v0,0(a0)", 0),
    ],
)
def test_values(code, result):
    assert check(code).state_lines() == [f"0:$2={result};"]


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("sync 4", UnsupportedError, "any type but 0"),
        ("lw $32,0(a0)", InputError, "not a register"),
        ("ldu v0,0(a0)", UnsupportedError, "unknown instruction"),
        ("dext v0,v0,60,8", InputError, "within 64 bits"),
    ],
)
def test_refusals(code, error, message):
    with pytest.raises(error, match=message):
        check(code)


def test_the_variant_weak_lets_loads_pass_each_other():
    text = (files.bundled("litmus") / "mips" / "MP+syncs.litmus").read_text()
    test = relmodel.text(text.replace("| sync", "|"))
    assert relmodel.check(test).observation == "Never"
    assert relmodel.check(test, relmodel.load_model(variants="weak")).observation == "Sometimes"
