"""Labels as values, jumps through registers, and returns."""

import pytest

import relmodel
from relmodel import InputError, UnsupportedError
from tests import families

#: For each: a jump through a register, that register, a return, and a change to register 2.
WORDS = {
    "ARM": ("BX R4", "R4", "BX LR", "ADD R2,R2,#{}", "R2"),
    "MIPS": ("jr $4", "$4", "jr ra", "addiu $2,$2,{}", "$2"),
    "PPC": ("blr", "lr", "blr", "addi r2,r2,{}", "r2"),
    "RISCV": ("jr x4", "x4", "ret", "addi x2,x2,{}", "x2"),
}


def states(arch, init, *threads, shown, **options):
    text = families.columns(f"{arch} t", init, threads, f"locations [{shown}]")
    return relmodel.check(relmodel.text(text), relmodel.load_model(**options)).state_lines()


@pytest.mark.parametrize("arch", WORDS)
def test_a_jump_goes_to_the_label_in_its_register(arch):
    jump, target, _, add, total = WORDS[arch]
    code = [jump, add.format(1), "L:", add.format(2)]
    assert states(arch, f"0:{target}=P0:L;", code, shown=f"0:{total}") == [f"0:{total}=2;"]


@pytest.mark.parametrize("arch", WORDS)
def test_a_return_ends_the_thread(arch):
    _, _, back, add, total = WORDS[arch]
    code = [add.format(1), back, add.format(2)]
    assert states(arch, "", code, shown=f"0:{total}") == [f"0:{total}=1;"]


def test_a_label_passes_through_memory():
    init = "x=P1:one; 0:R3=P1:two; 0:R2=x; 1:R2=x;"
    reader = ["LDR R0,[R2]", "BX R0", "one: MOV R1,#1", "two: ADD R1,R1,#2"]
    assert states("ARM", init, ["STR R3,[R2]"], reader, shown="1:R0; 1:R1") == [
        '1:R0=label:"P1:one"; 1:R1=3;',
        '1:R0=label:"P1:two"; 1:R1=2;',
    ]


def test_a_jump_to_no_label_is_refused_unless_the_code_is_compiled():
    with pytest.raises(UnsupportedError, match="outside the thread's own labels"):
        states("ARM", "", ["BX R4"], shown="0:R4")
    assert states("ARM", "", ["BX R4", "MOV R4,#1"], shown="0:R4", variants="telechat") == [
        "0:R4=0;"
    ]


def test_a_misspelt_label_is_an_error():
    with pytest.raises(InputError, match="no label stat; did you mean 'start'"):
        states("ARM", "0:R0=P0:stat;", ["start: NOP"], shown="0:R0")
