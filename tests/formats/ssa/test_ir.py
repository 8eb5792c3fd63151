"""The IR of whole programs, in the spellings of old and new compilers. No clang is needed."""

import re

import pytest

import relmodel
from relmodel.formats.ssa.llvm.ir import Module
from relmodel.program.expressions import Reg

#: As clang 14 writes it.
TYPED = """
%struct.node = type { i32, %struct.node* }
@node = internal global %struct.node { i32 0, %struct.node* null }, align 8
@top = global %struct.node* null, align 8

define internal i8* @writer(i8* noundef %0) #0 {
  store i32 1, i32* getelementptr inbounds (%struct.node, %struct.node* @node, i32 0, i32 0)
  %2 = ptrtoint %struct.node* @node to i64
  fence release
  store atomic i64 %2, i64* bitcast (%struct.node** @top to i64*) monotonic, align 8
  ret i8* null
}

define i32 @main() #0 {
  %1 = alloca i64, align 8
  %2 = call i32 @pthread_create(i64* %1, i8* null, i8* (i8*)* @writer, i8* null) #1
  br label %3

3:
  %4 = load atomic %struct.node*, %struct.node** @top acquire, align 8
  %5 = icmp eq %struct.node* %4, null
  br i1 %5, label %3, label %6

6:
  %7 = getelementptr inbounds %struct.node, %struct.node* %4, i32 0, i32 0
  store i32 2, i32* %7, align 4
  ret i32 0
}

declare i32 @pthread_create(i64*, i8*, i8* (i8*)*, i8*)
attributes #0 = { nounwind }
"""
OPAQUE = re.sub(r"(i8\* \(i8\*\)|i\d+|%struct\.node)\*+", "ptr", TYPED)


def found(text):
    return [x.kind for x in relmodel.verify(relmodel.text(text, "test.LL")).findings]


@pytest.mark.parametrize("text", [TYPED, OPAQUE], ids=["typed", "opaque"])
@pytest.mark.parametrize(
    ("fence", "kinds"),
    [("fence release", []), ("", ["race"]), ('fence syncscope("singlethread") seq_cst', ["race"])],
)
def test_a_published_node(text, fence, kinds):
    assert found(text.replace("fence release", fence)) == kinds


def test_a_cast_pointer_names_its_variable():
    cast = "%c = bitcast i64* %1 to i32*\n%d = bitcast i32* %c to i8*\nstore i8 0, i8* %d\n"
    module = Module(relmodel.text(TYPED.replace("  br label %3", cast + "br label %3")))
    _, _, store, _ = module.functions["main"].blocks["0"]
    assert store.operands[1].value == Reg("1")


def test_layout_is_free():
    text = OPAQUE.replace("3:\n", "3: ").replace(" noundef %0", "\n").replace("%2 = call", "call")
    assert found(text.replace("\n", "\r\n\t")) == []


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("fence release", "fence relaese", 9, "did you mean 'release'"),
        ("fence release", "fence release fence acquire", 9, "the end of the instruction"),
        ("fence release", 'fence syncscope("agent") release', 9, "with a scope"),
        ("store atomic", "store atomc", 10, "did you mean 'atomic'"),
        ("store atomic", "store", 10, "not atomic"),
        ("@top acquire", "@top release", 20, "load cannot be release"),
        ("i32 2, ptr", "i32 2, ptr addrspace(256)", 26, "address space 256"),
        ("%5 =", "%4 =", 21, "%4 is defined twice"),
        ("  br label %3\n", "", 18, "must end in br or ret"),
        ("label %6", "label %9", 22, "no label 9"),
        ("attributes", "atributes", 31, "expected a function"),
        ("i32 0\n}", "i32 0", 14, "never closed"),
    ],
)
def test_refusals(old, new, line, message):
    with pytest.raises(relmodel.RelmodelError, match=message) as caught:
        found(OPAQUE.replace(old, new))
    assert caught.value.span.line == line
