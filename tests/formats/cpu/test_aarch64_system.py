from itertools import zip_longest

import pytest

import relmodel
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.running import api, loading
from relmodel.tools.explain.report import explanation_text
from tests.engine.test_properties import PATHS

#: Everything is in order, implicit accesses too.
SEQUENTIAL = """"sequential"
include "cos.cat"
let known = FAULT | PTE | T | Instr
acyclic po | iico_data | iico_ctrl | rf | co | fr
empty rmw & (fr ; co)
flag ~empty [PTEV] ; co \\ same-oa(co) ; [PTEV] as remapped
flag ~empty at-least-one-writable(co & PTE * PTE) as writable
flag ~empty SPURIOUS \\ domain(int) as spontaneous
flag ~empty Restricted-CMODX & NExp as restricted
"""
#: A walk may be stale, unless a TLBI that covers it has been ordered before it.
WITH_TLB = """"a TLB"
include "cos.cat"
let add(edges) = map (fun r -> edges | r)
let rec either-way(given, pairs) = match pairs with
  || {} -> given
  || pair ++ rest -> either-way(add(pair ++ 0)(given) | add((pair ++ 0)^-1)(given), rest)
  end
let walks = NExp & R
with around from either-way({0}, inv-domain & TLBI * walks)
acyclic po | iico_data | rf | co | [Exp] ; fr | around | [TLBI] ; around ; fr
"""


def source(*columns, init="", final="", header=""):
    """A column that starts with .F is the handler of P0."""
    cells = [
        ["P0.F", *code[2:].split(";")] if code.startswith(".F") else [f"P{i}", *code.split(";")]
        for i, code in enumerate(columns)
    ]
    rows = "".join(" | ".join(row) + " ;\n" for row in zip_longest(*cells, fillvalue=""))
    pointers = "" if "0:X1=" in init else "0:X1=x;"
    return loading.text(f"AArch64 T\n{header}\n{{ {pointers} {init} }}\n{rows}{final}\n")


def check(*columns, variants="", model=SEQUENTIAL, **parts):
    loaded = loading.load_model(model and loading.text(model), variants=variants.split())
    return api.check(source(*columns, **parts), loaded)


def states(*columns, shown, **parts):
    return check(*columns, final=f"locations [{shown}]", **parts).state_lines()


@pytest.mark.parametrize(
    ("variants", "state"),
    [
        ("", "0:X0=0; Fault(P0:L0,UndefinedInstruction);"),
        ("skip", "0:X0=1; Fault(P0:L0,UndefinedInstruction);"),
    ],
)
def test_a_fault_without_a_handler(variants, state):
    assert states("L0: UDF #0; MOV W0,#1", shown="0:X0; fault(P0)", variants=variants) == [state]


def test_the_header_overrides_the_command_line():
    found = states("UDF #0; MOV W0,#1", shown="0:X0", variants="fatal", header="Variant=skip")
    assert found == ["0:X0=1;"]


def test_a_call_returns_to_the_next_instruction():
    found = states("SVC #3; ADD W0,W0,#1", ".F MRS X2,ESR_EL1; MOV W0,#5; ERET", shown="0:X0; 0:X2")
    assert found == [f"0:X0=6; 0:X2={0x56000003};"]


def test_a_handler_mends_a_descriptor_and_the_access_is_tried_again():
    init = "[PTE(x)]=(valid:0); x=7; 0:X2=PTE(x); 0:X3=(oa:PA(x));"
    shown = "0:X0; fault(P0:L0,x,MMU:Translation); fault(P0,x,MMU:Permission)"
    found = states(
        "L0: LDR W0,[X1]", ".F STR X3,[X2]; ERET", init=init, shown=shown, variants="kvm"
    )
    assert found == ["0:X0=7; Fault(P0:L0,x,MMU:Translation); ~Fault(P0,x,MMU:Permission);"]


def test_a_handler_may_skip_the_instruction():
    handler = ".F MRS X2,ELR_EL1; ADD X2,X2,#4; MSR ELR_EL1,X2; ERET"
    assert states("L0: UDF #0; MOV W0,#1", handler, shown="0:X0") == ["0:X0=1;"]


def test_a_descriptor_that_is_mended_first_gives_no_fault_to_retry():
    init = "[PTE(x)]=(valid:0); x=7; 0:X2=PTE(x); 0:X3=(oa:PA(x));"
    found = states("STR X3,[X2]; LDR W0,[X1]", init=init, shown="0:X0", variants="vmsa handled")
    assert found == ["0:X0=7;"]


def test_a_second_fault_after_a_retry_leaves_no_execution():
    found = states("LDR W0,[X1]", init="[PTE(x)]=(af:0);", shown="0:X0", variants="vmsa handled")
    assert found == []


@pytest.mark.parametrize(
    ("fields", "header", "code", "fault", "after"),
    [
        ("valid:0,af:0", "", "LDR W0,[X1]", "Translation", ", af:0, valid:0"),
        ("af:0,db:0", "", "STR W0,[X1]", "AccessFlag", ", af:0, db:0"),
        ("db:0", "", "LDR W0,[X1]", "", ", db:0"),
        ("db:0", "", "SWP W0,W0,[X1]", "Permission", ", db:0"),
        ("el0:0", "EL0=P0", "LDR W0,[X1]", "Permission", ", el0:0"),
        ("af:0", "TTHM=HA", "LDR W0,[X1]", "", ""),
        ("db:0,dbm:1", "TTHM=HA", "STR W0,[X1]", "Permission", ", db:0, dbm:1"),
        ("db:0,dbm:1", "TTHM=P0:HD", "STR W0,[X1]", "", ", dbm:1"),
        ("db:0,dbm:1", "TTHM=HD P0:SW", "STR W0,[X1]", "Permission", ", db:0, dbm:1"),
        ("db:0,dbm:1", "TTHM=P1:HD", "STR W0,[X1]", "Permission", ", db:0, dbm:1"),
    ],
)
def test_what_a_descriptor_permits(fields, header, code, fault, after):
    init, shown = f"[PTE(x)]=({fields});", "PTE(x); fault(P0)"
    found = states(code, init=init, shown=shown, variants="vmsa", header=header)
    ending = f"Fault(P0,x,D-MMU:{fault});" if fault else "~Fault(P0);"
    assert found == [f"[PTE(x)]=(oa:PA(x){after}); {ending}"]


def test_an_access_goes_to_the_page_and_updates_its_base_from_the_virtual_address():
    init = "pte_x=(oa:phy_y); y=0; 0:X0=3;"
    found = states("STR W0,[X1],#4", init=init, shown="0:X1; x; y", variants="vmsa")
    assert found == ["0:X1=x+4; [x]=0; [y]=3;"]


def test_the_access_flag_may_be_set_by_no_thread():
    final = "exists ([PTE(x)]=(af:1))"
    found = check("NOP", init="[PTE(x)]=(af:0);", final=final, variants="vmsa", header="TTHM=HA")
    assert (found.verdict.positive, found.verdict.negative) == (1, 1)
    assert "spontaneous" in found.flags


@pytest.mark.parametrize(
    ("old", "new", "flags"),
    [("db:0", "oa:PA(y),db:0", {"remapped"}), ("db:0", "oa:PA(x)", {"writable"})],
)
def test_models_see_the_pages_and_permissions_of_descriptors(old, new, flags):
    init = f"[PTE(x)]=({old}); 0:X2=PTE(x); 0:X3=({new});"
    assert check("STR X3,[X2]", init=init, variants="vmsa").flags == flags


def test_masks_change_the_flags_of_a_descriptor():
    code = "MOV X3,#0x401; LDCLR X3,X0,[X2]; ORR X0,X0,#0x80"
    found = states(code, init="0:X2=PTE(x);", shown="0:X0; PTE(x)", variants="vmsa")
    assert found == ["0:X0=(oa:PA(x), db:0); [PTE(x)]=(oa:PA(x), af:0, valid:0);"]


@pytest.mark.parametrize(
    ("invalidation", "observation"),
    [
        ("LSR X9,X1,#12; TLBI VAAE1IS,X9", "Always"),
        ("TLBI VMALLE1IS", "Always"),
        ("LSR X9,X4,#12; TLBI VAAE1IS,X9", "Sometimes"),
    ],
)
def test_a_tlbi_covers_the_page_that_it_names(invalidation, observation):
    init = "0:X2=PTE(x); 0:X3=(oa:PA(x),valid:0); 0:X4=y;"
    code, final = f"STR X3,[X2]; {invalidation}; LDR W0,[X1]", "exists fault(P0,x)"
    found = check(code, init=init, final=final, variants="vmsa", model=WITH_TLB)
    assert found.observation == observation


@pytest.mark.parametrize(("pairs", "count"), [("po", 8), ("po | po^-1", 27)])
def test_pairs_that_are_taken_either_way_count_each_relation_once(pairs, count):
    model = WITH_TLB.partition("let walks")[0] + f"with r from either-way({{0}}, {pairs})"
    assert check("DMB SY; DMB SY; DMB SY", model=model).verdict.positive == count


def test_at_reports_the_page_or_a_fault():
    code = "AT S1E0R,X1; MRS X2,PAR_EL1; AT S1E0W,X1; MRS X3,PAR_EL1"
    found = states(code, init="[PTE(x)]=(db:0);", shown="0:X2; 0:X3", variants="vmsa")
    assert found == ["0:X2=(parel1_t:(oa:PA(x))); 0:X3=(parel1_t:(f:1));"]


@pytest.mark.parametrize(
    ("variants", "code", "state"),
    [
        ("", "STR W0,[X1]", "0:TFSR_ELx=0; [x]=0; Fault(P0,x:red,TagCheck);"),
        ("", "STG X1,[X1]; STR W0,[X1]", "0:TFSR_ELx=0; [x]=1; ~Fault(P0);"),
        ("", "LDG X1,[X1]; STR W0,[X1]", "0:TFSR_ELx=0; [x]=1; ~Fault(P0);"),
        ("async", "STR W0,[X1]", "0:TFSR_ELx=1; [x]=1; Fault(P0,TagCheck);"),
        ("asym", "LDR W0,[X1]", "0:TFSR_ELx=0; [x]=0; Fault(P0,x:red,TagCheck);"),
        ("store-only", "LDR W0,[X1]", "0:TFSR_ELx=0; [x]=0; ~Fault(P0);"),
        ("vmsa", "STR W0,[X1]", "0:TFSR_ELx=0; [x]=1; ~Fault(P0);"),
    ],
)
def test_tag_checks(variants, code, state):
    shown = "0:TFSR_ELx; x; fault(P0)"
    found = states(code, init="0:X1=x:red; 0:X0=1;", shown=shown, variants=f"mte {variants}")
    assert found == [state]


def test_a_tagged_page_is_checked():
    init = "0:X1=x:red; [PTE(x)]=(attrs:(TaggedNormal));"
    found = states("LDR W0,[X1]", init=init, shown="fault(P0)", variants="memtag vmsa")
    assert found == ["Fault(P0,x:red,TagCheck);"]


def test_stzg_colours_and_clears_one_granule():
    init, shown = "uint64_t t[4]={1,2,3,4}; 0:X1=t:blue;", "t; tag(t); tag(t+16)"
    model = SEQUENTIAL + "let pieces = sm"
    found = states("STZG X1,[X1,#16]", init=init, shown=shown, variants="memtag", model=model)
    assert found == ["t={1,2,0,0}; [tag(t)]=:green; [tag(t+16)]=:blue;"]


def test_irg_picks_any_colour_that_is_not_excluded():
    init = "0:X2={:green,:red,:blue,:black,:white,:cyan};"
    found = states("IRG X0,X1,X2", init=init, shown="0:X0", variants="memtag")
    assert found == ["0:X0=x:magenta;", "0:X0=x:yellow;"]


@pytest.mark.parametrize(
    ("stored", "changed", "flags"),
    [
        ("NOP", "1:X0=1; ~Fault(P1);", set()),
        ('instr:"MOV W0,#4"', "1:X0=5; ~Fault(P1);", {"restricted"}),
        ("9", "1:X0=0; Fault(P1:L0,UndefinedInstruction);", set()),
    ],
)
def test_either_instruction_may_be_fetched(stored, changed, flags):
    init, final = f"0:X0={stored}; 0:X1=P1:L0;", "locations [1:X0; fault(P1)]"
    code = "STR W0,[X1]; DC CVAU,X1; IC IVAU,X1", "L0: B L1; ADD W0,W0,#1; L1:"
    found = check(*code, init=init, final=final, variants="ifetch")
    assert set(found.state_lines()) == {"1:X0=0; ~Fault(P1);", changed}
    assert found.flags == flags


def test_a_call_into_another_thread_needs_no_special_model():
    code = "BLR X1; ADD W0,W0,#1", "B E; F: MOV W0,#4; RET; E:"
    assert states(*code, init="0:X1=P1:F;", shown="0:X0", model=None) == ["0:X0=5;"]


@pytest.mark.parametrize(
    ("code", "state"),
    [
        ("LDR Q0,[X1]", "{1,2,3,4}; t={1,2,3,4}"),
        ("LD2 {V0.2S,V1.2S},[X1]", "{1,3,0,0}; t={1,2,3,4}"),
        ("LD1R {V0.4S},[X1],#4; LD1 {V0.S}[2],[X1]", "{1,1,2,1}; t={1,2,3,4}"),
        ("MOVI V0.4S,#7; MOVI V1.4S,#8; ST2 {V0.2S,V1.2S},[X1]", "{7,7,7,7}; t={7,8,7,8}"),
        ("LDP D0,D1,[X1]; STP D1,D0,[X1]; ADDV S0,V0.4S", "{3,0,0,0}; t={3,4,1,2}"),
    ],
)
def test_neon(code, state):
    init = "int t[4]={1,2,3,4}; 0:X1=t;"
    assert states(code, init=init, shown="0:V0.4S; t", model=None) == [f"0:V0.4S={state};"]


@pytest.mark.parametrize(
    ("code", "variants", "feature"),
    [
        ("LDR W0,[X1]", "vmsa", "virtual memory"),
        ("LDR W0,[X1]", "mte", "memory tags"),
        ("LDR W0,[X1]", "self", "instruction fetch"),
        ("SVC #0", "", "faults"),
        ("DC CVAU,X1", "", "system instructions"),
    ],
)
def test_a_model_that_does_not_know_the_events_gives_no_verdict(code, variants, feature):
    with pytest.raises(UnsupportedError, match=f"{feature}.* under a model that does not use"):
        check(code, variants=variants, model=None)


def test_a_feature_is_refused_where_the_test_does_not_get_its_events():
    model = loading.load_model(loading.text(SEQUENTIAL), variants=["vmsa"])
    with pytest.raises(UnsupportedError, match="vmsa on X86"):
        api.check(loading.text("X86 T\n{}\nP0;\nMOV [x],$1;\n"), model)
    with pytest.raises(InputError, match="loaded without"):
        api.check(*loading.load_tests(source("LDR W0,[X1]")), model)


@pytest.mark.parametrize(
    ("parts", "kind", "words"),
    [
        ({"init": "[PTE(x)]=(vaild:0);"}, InputError, "found 'vaild:0'"),
        ({"init": "[PTE(x)]=(attrs:(NSH,OSH));"}, InputError, "conflict"),
        ({"init": "[PTE(x)]=3;"}, InputError, "expected a descriptor"),
        ({"init": "[PTE(x)]=(af:0);", "variants": ""}, UnsupportedError, "variant vmsa"),
        ({"init": "0:X2=x:red;"}, InputError, "needs -variant memtag"),
        ({"init": "[PTE(P0:L0)]=(af:0);"}, UnsupportedError, "translation of code"),
        ({"final": "exists fault(P0:L1)"}, InputError, "no label 'L1'"),
        ({"final": "exists fault(P0,y)"}, InputError, "no location 'y'"),
        ({"final": "exists fault(P1)"}, InputError, "no thread 1"),
        ({"final": "exists fault(P0,x,MMU:Transation)"}, InputError, "did you mean"),
        ({"header": "TTHM=HX"}, InputError, "found 'HX'"),
        ({"variants": "vmsa fatal skip"}, InputError, "contradict"),
        ({"variants": "vmsa memtag async"}, UnsupportedError, "asynchronous"),
    ],
)
def test_mistakes_are_reported(parts, kind, words):
    with pytest.raises(kind, match=words):
        check("L0: LDR W0,[X1]", **{"variants": "vmsa", **parts})


def test_under_telechat_a_branch_out_of_the_code_ends_the_thread():
    code = "MOV W0,#1; RET X30; MOV W0,#2"
    assert states(code, shown="0:X0", variants="telechat") == ["0:X0=1;"]


@pytest.mark.parametrize("offset", ["#16", "#0x10"])
def test_a_granule_beyond_a_variable_has_a_tag(offset):
    code = f"STG X2,[X1,{offset}]"
    assert states(code, init="0:X2=x:red;", shown="tag(x+16)", variants="memtag") == [
        "[tag(x+16)]=:red;"
    ]


def test_the_initial_state_may_give_lanes():
    assert states("MOV X2,V1.D[1]", init="0:V1.2D={1,2};", shown="0:X2") == ["0:X2=2;"]


@pytest.mark.parametrize("mnemonic", ["ST1R", "LDAP1R", "LDAP2", "STL2"])
def test_a_neon_access_that_does_not_exist_is_refused(mnemonic):
    with pytest.raises(UnsupportedError, match=mnemonic):
        check(f"{mnemonic} {{V0.2D}},[X1]")


def test_a_tlbi_of_an_operand_that_has_no_value_is_an_error():
    with pytest.raises(InputError, match="cannot compute x >> 13"):
        check("LSR X9,X1,#13; TLBI VAAE1IS,X9", variants="vmsa")


def test_a_descriptor_that_is_used_needs_a_page():
    with pytest.raises(UnsupportedError, match="descriptor with a page"):
        check("STR X3,[X2]; LDR W0,[X1]", init="0:X2=PTE(x); 0:X3=(af:1);", variants="vmsa")


def test_a_fault_inside_a_handler_is_refused():
    with pytest.raises(UnsupportedError, match="inside a fault handler"):
        check("UDF #0", ".F UDF #1")


def test_explain_uses_arms_words():
    parts = {"init": "[PTE(x)]=(af:0,db:0);", "final": "exists fault(P0,x)"}
    test = source("LDR W0,[X1]; STR W0,[X1]", header="Variant=vmsa\nTTHM=HA", **parts)
    text = explanation_text(relmodel.explain(test, loading.text(SEQUENTIAL)))
    for words in ("Implicit TTD Read", "Hardware Update", "Permission Fault"):
        assert words in text
    assert "Final state: Fault(P0,x,D-MMU:Permission);" in text


def test_explain_takes_each_state_as_the_log_has_it():
    init = "0:X2=PTE(x); 0:X3=(oa:PA(x),af:0,valid:0); 1:X1=x;"
    final = "locations [PTE(x); fault(P1:L0)]"
    test = source("STR X3,[X2]", "L0: LDR W0,[X1]", init=init, final=final, header="Variant=vmsa")
    model = loading.text(SEQUENTIAL)
    lines = api.check(test, model).state_lines()
    assert len(lines) == 2
    for line in lines:
        assert f"Final state: {line}" in explanation_text(relmodel.explain(test, model, state=line))


@pytest.mark.parametrize("path", ["merged", "bits"])
def test_other_ways_of_searching_give_the_same_outcome(path, monkeypatch):
    init = "[PTE(x)]=(af:0); 0:X2=PTE(x); 0:X3=(oa:PA(y),db:0); 1:X1=x; y=5;"
    code = "SWP X3,X4,[X2]; LDR W0,[X1]", "LDR W0,[X1]; L0: STR W0,[X1]"
    parts = {"init": init, "header": "TTHM=HA", "variants": "vmsa"}
    final = "locations [0:X0; 0:X4; 1:X0; fault(P1:L0)]"
    usual = check(*code, final=final, **parts)
    for name, value in PATHS[path].items():
        monkeypatch.setattr(f"relmodel.{name}", value)
    assert len(usual.states) > 3
    assert check(*code, final=final, **parts) == usual
