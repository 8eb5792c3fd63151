"""LLVM IR litmus tests under llvm-amdgpu.cat."""

import pytest

from relmodel import InputError, UnsupportedError, check, text
from tests.tools.amdgpu.notation import module

STALE = "exists (1:a=1 /\\ 1:%b=0)"
TOGETHER = "workgroups: P0 P1\n"


def mp(write, read, comments=""):
    return module(
        comments + STALE,
        f"store i32 1, G %x; store atomic i32 1, G %y {write}",
        f"%a = load atomic i32, G %y {read}; %b = load i32, G %x",
    )


@pytest.mark.parametrize(
    ("write", "read", "comments", "observation"),
    [
        ("release", "acquire", "", "Never"),
        ("<agent> seq_cst", "acquire", "", "Never"),
        ("monotonic", "acquire", "", "Sometimes"),
        ("release", "unordered", "", "Sometimes"),
        ("<workgroup> release", "<agent> acquire", "", "Sometimes"),
        ("<agent> release", "<workgroup> acquire", "", "Sometimes"),
        ("<workgroup> release", "<agent> acquire", TOGETHER, "Never"),
        ("<wavefront> release", "<wavefront> acquire", TOGETHER, "Sometimes"),
        ("<singlethread> release", "acquire", TOGETHER, "Sometimes"),
    ],
)
def test_message_passing(write, read, comments, observation):
    assert check(mp(write, read, comments)).observation == observation


@pytest.mark.parametrize(("scope", "observation"), [("agent", "Never"), ("workgroup", "Sometimes")])
def test_fences_need_inclusive_accesses(scope, observation):
    test = module(
        STALE,
        f"store i32 1, G %x; fence release; store atomic i32 1, G %y <{scope}> monotonic",
        "%a = load atomic i32, G %y monotonic; fence acquire; %b = load i32, G %x",
    )
    assert check(test).observation == observation


@pytest.mark.parametrize(
    ("write", "fence", "read", "observation"),
    [
        ("seq_cst", "", "seq_cst", "Never"),
        ("release", "", "acquire", "Sometimes"),
        ("monotonic", "fence seq_cst;", "monotonic", "Never"),
        ("monotonic", "fence acq_rel;", "monotonic", "Sometimes"),
        ("monotonic", "fence <workgroup> seq_cst;", "monotonic", "Sometimes"),
    ],
)
def test_store_buffering(write, fence, read, observation):
    kernels = [
        f"store atomic i32 1, G %{a} {write}; {fence} %a = load atomic i32, G %{b} {read}"
        for a, b in ("xy", "yx")
    ]
    assert check(module("exists (0:a=0 /\\ 1:a=0)", *kernels)).observation == observation


@pytest.mark.parametrize(
    ("ordering", "observation", "flags"),
    [
        ("monotonic", "Never", set()),
        ("unordered", "Sometimes", set()),
        ("<workgroup> monotonic", "Sometimes", {"undef-read"}),
    ],
)
def test_read_read_coherence(ordering, observation, flags):
    reader = f"%a = load atomic i32, G %x {ordering}; %b = load atomic i32, G %x {ordering}"
    outcome = check(module(STALE, "store atomic i32 1, G %x monotonic", reader))
    assert (outcome.observation, outcome.flags) == (observation, flags)


def test_a_racy_read_takes_any_write():
    reader = "%a = load atomic i32, G %y acquire; store i32 2, G %x; %b = load i32, G %x"
    test = module(STALE, "store i32 1, G %x; store atomic i32 1, G %y release", reader)
    outcome = check(test)
    assert sorted(outcome.states) == [(0, 0), (0, 1), (0, 2), (1, 2)]
    assert outcome.flags == {"undef-read"}
    assert sorted(check(test, "sc").states) == [(0, 1), (0, 2), (1, 2)]


def test_happens_before_crosses_scopes():
    test = module(
        "workgroups: P0 P1 | P2\nexists (1:a=1 /\\\n 2:a=1 /\\ 2:b=0)",
        "store i32 1, G %x; store atomic i32 1, G %y <workgroup> release",
        "%a = load atomic i32, G %y <workgroup> acquire; store atomic i32 1, G %r0 release",
        "%a = load atomic i32, G %r0 acquire; %b = load i32, G %x",
    )
    assert check(test).observation == "Never"


@pytest.mark.parametrize(
    ("weak", "states"), [("", [(0, 1, 2), (1, 0, 1)]), ("weak", [(0, 0, 5), (0, 1, 2), (1, 0, 1)])]
)
def test_cmpxchg(weak, states):
    kernels = [
        f"%p = cmpxchg {weak} G %x, i32 5, i32 {new} monotonic monotonic; "
        "%won = extractvalue { i32, i1 } %p, 1"
        for new in (1, 2)
    ]
    test = module("init: x=5\nlocations [x]\nexists (0:won=1 /\\ 1:won=1)", *kernels)
    assert sorted(check(test).states) == states


def test_typed_pointers_numbered_values_and_loops():
    source = """; Prose is fine: forall threads, there exists a kernel.
; exists (@x=3)
@x = addrspace(1) global i32 0, align 4
define amdgpu_kernel void @count() #0 {
  br label %1
1:
  %2 = phi i32 [ 0, %0 ], [ %4, %1 ]
  %3 = atomicrmw add i32 addrspace(1)* @x, i32 1 monotonic  ; a comment
  %4 = add nuw i32 %2, 1
  switch i32 %4, label %1 [
    i32 3, label %5
  ]
5:
  ret void
}
attributes #0 = { nounwind }
"""
    outcome = check(text(source, "count.ll"))
    assert (outcome.test, list(outcome.states)) == ("count", [(3,)])


@pytest.mark.parametrize(
    ("comments", "code", "error", "message"),
    [
        ("exists (x=0)", "fence <agent-one-as> acquire", UnsupportedError, "one address space"),
        ("exists (x=0)", "fence <agnet> acquire", UnsupportedError, "did you mean 'agent'"),
        ("exists (x=0)", "fence acquire, !mmra !0", UnsupportedError, "metadata"),
        ("exists (x=0)", "fence monotonic", InputError, "cannot be monotonic"),
        ("exists (x=0)", "call void @f()", UnsupportedError, "unknown instruction"),
        ("exists (x=0)", "%a = load float, G %x", UnsupportedError, "integer or pointer"),
        ("exists (x=0)", "%a = load i32, ptr addrspace(5) %x", UnsupportedError, "space 5"),
        ("exists (x=0)", "store i32 %b, G %x", InputError, "not defined"),
        ("exists (0:b=0)", "%a = load i32, G %x", InputError, "has no integer %b"),
        ("exists (w=0)", "fence acquire", InputError, "no location 'w'"),
        ("no condition", "fence acquire", InputError, "expected a comment"),
        ("workgroups: P0 P7\nexists (x=0)", "fence acquire", InputError, "no kernel 'P7'"),
        ("lds: x\nexists (x=0)", "fence acquire", InputError, "both in global"),
    ],
)
def test_refusals(comments, code, error, message):
    with pytest.raises(error, match=message) as caught:
        check(module(comments, code))
    assert caught.value.span


def test_lds_is_not_shared_between_work_groups():
    with pytest.raises(InputError, match="one work-group"):
        check(module("exists (x=0)", *["store i32 1, L %x"] * 2, arguments="L %x"))
