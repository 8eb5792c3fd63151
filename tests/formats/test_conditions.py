"""Tests of one run share the atoms of their conditions. Each must still mean its own."""

import pytest

from relmodel.base.errors import InputError
from relmodel.base.memos import one_run
from relmodel.running import loading


def read(final, init="x=0;", threads=2):
    headings = " | ".join(f"P{i}" for i in range(threads))
    (test,) = loading.load_tests(loading.text(f"RISCV T\n{{ {init} }}\n{headings} ;\n{final}\n"))
    return test


@one_run()
def test_an_atom_takes_the_types_and_the_numbers_of_its_own_test():
    narrow = read("exists x=256 /\\ 0:x5=1", "uint8_t x;")
    wide = read("exists x=256 /\\ x=256", "uint64_t x;")
    alone = read("exists x=256", "uint8_t x;")
    assert [x.bits for x in (narrow.observed[1], wide.observed[0])] == [8, 64]
    assert narrow.conditions[0].proposition.args[0].args == ((1,), 0)
    assert wide.conditions[0].proposition.args[0].args == ((0,), 256)
    assert alone.conditions[0].proposition.args == ((0,), 0)


@one_run()
def test_an_atom_that_was_read_before_is_checked_against_the_test():
    read("exists 1:x5=1 /\\ y=1", "x=0; y=0;")
    with pytest.raises(InputError, match="there is no thread 1"):
        read("exists 1:x5=1 /\\ x=1", threads=1)
    with pytest.raises(InputError, match="no location 'y'") as raised:
        read("exists (x=1 \\/ y=1)")
    assert raised.value.span.column == 16


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("x=1 \\/ x=2 /\\ x=3", "x=1 \\/ x=2 /\\ x=3"),
        ("(x=1 || x=2) && x!=3", "(x=1 \\/ x=2) /\\ not (x=3)"),
        ("x=1 => x=2 => ~x=3 /\\ true", "(x=1 => x=2 => not (x=3)) /\\ true"),
    ],
)
def test_a_condition_is_shown_with_the_brackets_that_it_needs(written, shown):
    assert read(f"exists {written}").conditions[0].text == f"exists ({shown.replace('x', '[x]')})"


def test_a_place_that_only_the_filter_has_is_not_shown():
    test = read("filter 0:x6=1 /\\ x=1 exists x=2")
    assert ([x.label for x in test.observed], test.shown) == (["[x]", "0:x6"], 1)
