"""Hangs and races in litmus tests."""

import pytest

import relmodel


def vulkan(*threads):
    length = max(map(len, threads))
    rows = [[f"P{i}@sg 0, wg 0, qf 0" for i in range(len(threads))]]
    rows += [[x[i] if i < len(x) else "" for x in threads] for i in range(length)]
    body = "".join(" | ".join(row) + " ;\n" for row in rows)
    return relmodel.text(f"VULKAN t\n{{ x=0; }}\n{body}exists 0==0", "t.litmus")


WAIT = ["LC00:", "ld.atom.dv.sc0 r0, x", "beq r0, 0, LC00"]
SET = ["st.atom.dv.sc0 x, 1"]
LOCK = ["LC00:", "rmw.atom.dv.sc0 r0, x, 1", "bne r0, 0, LC00", "st.atom.dv.sc0 x, 0"]


@pytest.mark.parametrize(("threads", "hanging"), [
    ((WAIT, SET), "obe hsa hsa-obe lobe"),
    ((SET, WAIT), "obe"),
    ((LOCK, LOCK), "hsa"),
    ((WAIT, [*SET, "st.atom.dv.sc0 x, 0"]), "fair obe hsa hsa-obe lobe"),
])  # fmt: skip
def test_progress(threads, hanging):
    for progress in ("fair", "obe", "hsa", "hsa-obe", "lobe"):
        found = relmodel.verify(vulkan(*threads), find="hang", progress=progress)
        assert found.verdict == ("faulty" if progress in hanging.split() else "ok"), progress


def test_threads_that_undo_each_other_hang():
    def insisting(value):
        return ["LC00:", f"rmw.atom.dv.sc0 r0, x, {value}", f"bne r0, {value}, LC00"]

    assert relmodel.verify(vulkan(insisting(1), insisting(2))).findings[0].kind == "hang"


def test_a_loop_that_counts_in_memory_ends():
    counting = ["LC00:", "rmw.atom.dv.sc0.add r0, x, 1", "bne r0, 3, LC00"]
    assert relmodel.verify(vulkan(counting)).verdict == "ok"


@pytest.mark.parametrize(("quorum", "verdict"), [(2, "ok"), (3, "faulty")])
def test_barriers(quorum, verdict):
    meet = [f"cbar.wg 1, 1, {quorum}"]
    assert relmodel.verify(vulkan(meet, meet)).verdict == verdict


def test_a_race_is_found_whatever_the_condition():
    (finding,) = relmodel.verify(vulkan(["st.sc0 x, 1"], ["ld.sc0 r0, x"])).findings
    assert (finding.kind, sum(step.is_culprit for step in finding.steps)) == ("race", 2)


RETRIES = {
    "AArch64": "0:X1=x;} P0; L:; {}; STXR W2,W0,[X1]; CBNZ W2,L;",
    "RISCV": "0:x6=x;} P0; L:; {}; sc.w x7,x5,0(x6); bne x7,x0,L;",
    "PPC": "0:r2=x;} P0; L:; {}; stwcx. r1,r0,r2; bne L;",
    "C": "} P0(atomic_int *x, int *e) { do { *e = {}; }"
    " while (!atomic_compare_exchange_weak(x, e, 1)); }",
}


@pytest.mark.parametrize(("language", "first", "verdict"), [
    ("AArch64", "LDXR W0,[X1]", "ok"), ("AArch64", "LDR W0,[X1]", "faulty"),
    ("RISCV", "lr.w x5,0(x6)", "ok"), ("RISCV", "lw x5,0(x6)", "faulty"),
    ("PPC", "lwarx r1,r0,r2", "ok"), ("PPC", "lwz r1,0(r2)", "faulty"),
    ("C", "0", "ok"), ("C", "2", "faulty"),
])  # fmt: skip
def test_no_failure_is_spurious_for_ever(language, first, verdict):
    body = RETRIES[language].replace("{}", first).replace("} P0", "}\nP0")
    test = relmodel.text(f"{language} t\n{{{body}\nexists (x=0)", "t.litmus")
    assert relmodel.verify(test).verdict == verdict
