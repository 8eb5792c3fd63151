"""PPC, ARM and BPF: values, dependencies, refusals and the bundled tests."""

import json

import pytest

import relmodel
from relmodel.base import files
from relmodel.base.errors import InputError, UnsupportedError


def litmus(arch, code, condition, init=""):
    rows = "".join(f"{line};\n" for line in code.split(";"))
    return relmodel.text(f"{arch} t\n{{ 0:r8=x; 0:r9=y; {init} }}\nP0;\n{rows}{condition}\n")


@pytest.mark.parametrize(
    ("arch", "code", "result"),
    [
        ("PPC", "li r2,5;li r3,7;subf r1,r2,r3", 2),
        ("PPC", "li r0,5;addi r1,r0,3", 3),
        ("PPC", "lis r1,1;oris r1,r1,2;ori r1,r1,3", 0x30003),
        ("PPC", "li r2,-1;stw r2,0(r8);lwz r1,0(r8)", 0xFFFFFFFF),
        ("PPC", "li r2,-1;stw r2,0(r8);lwa r1,0(r8)", -1),
        ("PPC", "li r2,0x1234;rlwinm r1,r2,28,24,31", 0x23),
        ("PPC", "li r1,-1;li r2,0;rlwimi r1,r2,0,28,31;clrldi r1,r1,56", 0xF0),
        ("PPC", "li r2,-1;cmplwi cr3,r2,1;bgt cr3,L;li r1,1;L:", 0),
        ("PPC", "li r2,-1;cmpwi r2,1;bgt L;li r1,1;L:", 1),
        ("PPC", "li r1,2;andi. r1,r1,1;beq L;li r1,9;L:", 0),
        ("PPC", "lwarx r2,0,r8;stwcx. r2,0,r9;beq L;li r1,1;L:", 1),
        ("ARM", "MOV R2,#3;ADD R1,R2,R2,LSL #2", 15),
        ("ARM", "MOVW R1,#1;MOVT R1,#2", 0x20001),
        ("ARM", "MVN R2,#0;CMP R2,#1;MOVLT R1,#1;ADDHI R1,R1,#2;ADDEQ R1,R1,#4", 3),
        ("ARM", "MOV R2,#0x7fffffff;ADDS R2,R2,#1;MOVVS R1,#1;ADDCS R1,R1,#2", 1),
        ("ARM", "MOV R2,#255;STRB R2,[R8];LDRSB R1,[R8]", -1),
        ("ARM", "LDREX R2,[R8];STREX R1,R2,[R9]", 1),
        ("ARM", "mov %t,#4;sub r1,%t,#1", 3),
        ("BPF", "r1 = 4;r1 |= 1;r1 <<= 1", 10),
        ("BPF", "r1 = -8;r1 s>>= 1", -4),
        ("BPF", "r1 = 7;r1 %= r2", 7),
        ("BPF", "r2 = -1;if r2 < 1 goto L;r1 += 1;L:;if r2 s< 1 goto M;r1 += 2;M:", 1),
        ("BPF", "r1 = 3;lock *(u64 *)(r8 + 0) += r1;r1 = 0;r1 = xchg_64(r8 + 0, r1)", 3),
        ("BPF", "r0 = 1;r2 = 5;r0 = cmpxchg_64(r8 + 0, r0, r2);r1 = *(u64 *)(r8 + 0)", 0),
    ],
)
def test_values(cli, arch, code, result):
    test = litmus(arch, code, f"forall (0:r1={result})", "int64_t 0:r1;")
    assert "Observation t Always" in cli("-", stdin=test.text).out


@pytest.mark.parametrize(
    ("arch", "code", "relations"),
    [
        ("PPC", "lwz r1,0(r8);xor r2,r1,r1;stwx r3,r2,r9", {"addr"}),
        ("PPC", "lwz r1,0(r8);cmpw r1,r1;beq L;L:;stw r1,0(r9)", {"ctrl", "data"}),
        ("ARM", "LDR R1,[R8];CMP R1,#0;BNE L;L:;STR R2,[R9]", {"ctrl"}),
        ("ARM", "LDR R1,[R8];CMP R1,#0;STREQ R2,[R9]", set()),
        ("BPF", "r1 = *(u32 *)(r8 + 0);*(u32 *)(r9 + 0) = r1", {"data"}),
    ],
)
def test_dependencies(cli, tmp_path, arch, code, relations):
    model = tmp_path / "probe.cat"
    model.write_text("".join(f"flag ~empty {x} ; [W] as {x}\n" for x in ("addr", "data", "ctrl")))
    out = cli("-m", model, "-", stdin=litmus(arch, code, "exists (x=0)").text).out
    assert {line[5:] for line in out.splitlines() if line.startswith("Flag")} == relations


@pytest.mark.parametrize(
    ("arch", "code", "error", "message"),
    [
        ("PPC", "lwzz r1,0(r8)", UnsupportedError, "did you mean 'lwz'"),
        ("PPC", "lwz r32,0(r8)", InputError, "not a register"),
        ("PPC", "rlwinm r1,r1,99,0,0", InputError, "from 0 to 31"),
        ("ARM", "LDR R1", InputError, "expected an address"),
        ("ARM", "BXEQ LR", UnsupportedError, "BX with a condition"),
        ("ARM", "DMB ISHLD", UnsupportedError, "ISHLD"),
        ("BPF", "r1 = cmpxchg_64(r8 + 0, r1, r2)", InputError, "compares with r0"),
        ("BPF", "*(u8 *)(r8 + 0) = 1;r1 = *(u32 *)(r8 + 0)", UnsupportedError, "mixed-size"),
    ],
)
def test_refusals(arch, code, error, message):
    with pytest.raises(error, match=message) as caught:
        relmodel.check(litmus(arch, code, "exists (x=0)"))
    assert caught.value.span.line >= 4


def test_bpf_access_is_cut_to_its_variable(cli):
    code = "r1 = 2;lock *(u64 *)(r8 + 0) += r1;r1 = *(u32 *)(r8 + 0)"
    test = litmus("BPF", code, "forall (0:r1=3)", "int x=1;")
    assert "Observation t Always" in cli("-", stdin=test.text).out


@pytest.mark.parametrize("verdict_only", [False, True])
def test_bpf_that_loses_every_execution_to_a_stray_read_is_an_error(verdict_only):
    test = litmus("BPF", "r2 = 1;r1 = *(u32 *)(r8 + 4)", "exists (0:r1=0)", "int x=1;")
    with pytest.raises(InputError, match="outside") as caught:
        relmodel.check(test, settings=relmodel.Settings(verdict_only=verdict_only))
    assert caught.value.span.line == 5


def test_armv7_says_that_it_ignores_acquire(cli):
    out = cli("-", stdin=litmus("ARM", "LDA R1,[R8]", "exists (x=0)").text).out
    assert "Flag acquire-release-ignored" in out


@pytest.mark.parametrize("folder", ["ppc", "arm", "mips", "bpf", "lisa"])
def test_bundled_results(cli, folder):
    assert cli("--judge", files.bundled("litmus") / folder).status == 0


def test_names(cli):
    listed = {x["name"]: x for x in json.loads(cli("names", "ppc", "--format", "json").out)}
    assert listed["LWSYNC"]["kind"] == "set"
    assert listed["addr"]["kind"] == "relation"
    assert listed["po-loc"]["meaning"] == "po & loc"
    assert "DMB" not in listed
    assert "did you mean 'RISCV'" in cli("names", "riskv").err


def observation(text):
    return relmodel.check(relmodel.text(text)).observation


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("sw x5,0(x8)", "lr.w.rl x6,0(x9)", "Sometimes"),
        ("sw x5,0(x8)", "lr.w.aq.rl x6,0(x9)", "Never"),
        ("lr.w x7,0(x8) | ; sc.w.aq x7,x5,0(x8)", "lw x6,0(x9)", "Sometimes"),
        ("lr.w x7,0(x8) | ; sc.w.aqrl x7,x5,0(x8)", "lw x6,0(x9)", "Never"),
        ("amoswap.w.aq x0,x5,(x8)", "lw x6,0(x9)", "Never"),
    ],
)
def test_riscv_lr_rl_and_sc_aq_order_nothing(first, second, expected):
    text = f"""RISCV SB {{ 0:x5=1; 0:x8=x; 0:x9=y; 1:x5=1; 1:x8=x; 1:x9=y; }}
        P0 | P1; {first} | sw x5,0(x9); {second} | fence w,r; | lw x6,0(x8);
        exists (x=1 /\\ 0:x6=0 /\\ 1:x6=0)"""
    assert observation(text) == expected


@pytest.mark.parametrize("brackets", ["()", "[]"])
@pytest.mark.parametrize(
    "text",
    [
        "X86 t { 0:ESI=y; } P0; MOV <x>,$1; MOV <ESI>,$2; exists (x=1 /\\ y=2)",
        "X86 t { int y[2]; 0:ESI=y; } P0; MOV < ESI + 4 >,$2; exists (y[1]=2)",
        "X86_64 t { 0:rsi=y; } P0; movl $1,<x>; movl $2,<%rsi>; exists (x=1 /\\ y=2)",
        "X86_64 t { int y[3]; 0:rsi=y; 0:rax=1; } P0; movl $2,4<%rsi,%rax,4>; exists (y[2]=2)",
    ],
)
def test_x86_takes_either_bracket(text, brackets):
    assert observation(text.translate(str.maketrans("<>", brackets))) == "Always"


def test_x86_brackets_must_match():
    with pytest.raises(InputError, match=r"found '\[x\)'"):
        observation("X86_64 t {} P0; movl $1,[x); exists (x=1)")


@pytest.mark.parametrize(
    ("final", "expected"),
    [
        ("\nObserved\n  0:rax=1; observed=1;\nand 0:rax=0; observed=2;\n", "Never"),
        ("\nobserved 0:rax=1; and 0:rax=0; observed=1;", "Always"),
        ("\nlocations [0:rax]\nObserved observed=2", "Never"),
        (" Observed", "Always"),
    ],
)
def test_an_observed_clause_asks_for_any_of_its_states(final, expected):
    assert observation("X86_64 t {} P0;\nmovl $1,(observed);" + final) == expected


@pytest.mark.parametrize(
    ("arch", "init", "code", "final"),
    [
        ("X86_64", "", "movl $3,%eax; shrl $1,%eax; setc %bl", "0:rax=1 /\\ 0:rbx=1"),
        ("X86_64", "", "movb $0x80,%al; shlb $1,%al; setc %bl; seto %cl", "0:rbx=1 /\\ 0:rcx=1"),
        ("X86_64", "0:rax=1;", "cmpl $1,%eax; shll %cl,%eax; sete %bl", "0:rbx=1"),
        ("X86_64", "long 0:rax=-1;", "cmpl $0,%ebx; cmovnel %ebx,%eax", "0:rax=4294967295"),
        ("X86_64", "0:rax=3;", "xaddl %eax,%eax", "0:rax=6"),
        ("ARM", "int t[2]={1,2}; 0:R0=t;", "LDM R0,{R2,R1}", "0:R1=1 /\\ 0:R2=2"),
        ("ARM", "", "MOVAL R1,#1", "0:R1=1"),
        ("RISCV", "uint64_t 0:x5=-1;", "li x6,-1; beq x5,x6,L; li x7,1; L:", "0:x7=0"),
        ("RISCV", "%x0=x; x=4;", "lw x5,0(%x0)", "0:x5=4"),
    ],
)
def test_instructions_follow_their_manuals(arch, init, code, final):
    assert observation(f"{arch} t {{ {init} }} P0; {code}; forall ({final})") == "Always"


@pytest.mark.parametrize(
    ("data", "between", "flag", "expected"),
    [
        ("movnti", "nop", "movl", "Sometimes"),
        ("movl", "nop", "movnti", "Sometimes"),
        ("movnti", "lfence", "movl", "Sometimes"),
        ("movnti", "sfence", "movl", "Never"),
        ("movnti", "mfence", "movl", "Never"),
        ("movnti", "nop", "xchgl", "Never"),
    ],
)
def test_a_non_temporal_store_needs_a_fence(data, between, flag, expected):
    text = f"""X86_64 MP {{ 0:rax=1; }} P0 | P1;
        {data} %eax,(x) | movl (y),%eax; {between} | movl (x),%ebx; {flag} %eax,(y) | ;
        exists (1:rax=1 /\\ 1:rbx=0)"""
    assert observation(text) == expected


@pytest.mark.parametrize("mnemonic", ["lw.rl", "sd.aq"])
def test_riscv_has_no_releasing_load_or_acquiring_store(mnemonic):
    with pytest.raises(InputError, match=f"there is no {mnemonic}"):
        observation(f"RISCV t {{ 0:x6=x; }} P0; {mnemonic} x5,0(x6); exists (x=0)")


def test_x86_refuses_a_store_that_no_model_could_see_as_non_temporal():
    with pytest.raises(UnsupportedError, match="use X86_64"):
        observation("X86 t {} P0; MOVNTI [x],EAX; exists (x=0)")


def test_one_amocas_wins():
    text = """RISCV CAS { 0:a0=x; 1:a0=x; 0:t1=1; 1:t1=2; }
        P0 | P1; amocas.w t0,t1,(a0) | amocas.w t0,t1,(a0); locations [0:t0; 1:t0; x]"""
    assert set(relmodel.check(relmodel.text(text)).states) == {(0, 1, 1), (2, 0, 2)}


@pytest.mark.parametrize(
    ("order", "expected", "result"),
    [("aqrl", 0, "Never"), ("aqrl", 7, "Sometimes"), ("aq", 0, "Sometimes")],
)
def test_amocas_releases_only_if_it_succeeds(order, expected, result):
    text = f"""RISCV SB {{ 0:t1=1; 0:a0=x; 0:a1=y; 0:t0={expected}; 1:t1=1; 1:a0=x; 1:a1=y; }}
        P0 | P1; sw t1,0(a0) | sw t1,0(a1); amocas.w.{order} t0,t1,(a1) | fence w,r; | lw t2,0(a0);
        exists (0:t0=0 /\\ 1:t2=0)"""
    assert observation(text) == result


def test_a_doubleword_is_shown_whole_beside_narrower_stores():
    text = """RISCV t { uint64_t x; 0:a0=x; 0:t1=1; }
        P0; sw t1,4(a0); ld t0,0(a0); exists (0:t0=0)"""
    assert observation(text) == "Never"


def test_clflush_is_at_a_location_and_orders_nothing():
    text = """X86_64 SB {} P0 | P1; movl $1,(x) | movl $1,(y); clflush (x) | clflushopt (x);
        movl (y),%eax | movl (x),%eax; exists (0:rax=0 /\\ 1:rax=0)"""
    assert observation(text) == "Sometimes"
    flags = "flag ~empty po-loc ; [ClFlush] as own\nflag ~empty po-loc ; [ClFlushOpt] as other"
    assert relmodel.check(relmodel.text(text), relmodel.text(flags)).flags == {"own"}
