"""A false proof is a wrong verdict. RELMODEL_SEEDS=100:400 tries other pairs."""

import os
import random
from itertools import islice
from types import SimpleNamespace

import pytest

import relmodel
from relmodel import formats
from relmodel.algebra import terms
from relmodel.algebra.simplify import simplify
from relmodel.algebra.terms import Kind, Op
from relmodel.base import files
from relmodel.base.limits import NO_DEADLINE
from relmodel.events.exploration import unrolled
from relmodel.events.skeletons import skeletons
from relmodel.query.evaluator import Evaluator
from relmodel.query.table import EventTable
from relmodel.tools.proofs import inclusion, laws
from relmodel.tools.proofs.congruence import Congruence
from tests.naive import relations
from tests.tools.proofs import pairs

RISCV = formats.architecture("RISCV")


def seeds(count):
    return range(*map(int, os.environ.get("RELMODEL_SEEDS", f"0:{count}").split(":")))


@pytest.fixture(params=["with samples", "without samples"])
def samples(request, monkeypatch):
    """The samples refute most false claims, and so would hide a fault in the rules."""
    if request.param == "without samples":
        monkeypatch.setattr(inclusion.Samples, "refute", lambda *_: False)
        monkeypatch.setattr(inclusion, "_STEPS", 150)


class Arbitrary(relations.Execution):
    """Random sets and relations on a few events, which keep no law."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        super().__init__(SimpleNamespace(events=range(self.rng.randrange(2, 5))))
        self.density = self.rng.choice([0.15, 0.3, 0.6])

    def base_set(self, _):
        return {x for x in self.events if self.rng.random() < 0.6}

    def related(self, *_):
        return self.rng.random() < self.density


def opaque(term):
    """Put an unknown set or relation for each leaf."""

    def replacement(part):
        if part.op in (Op.BASE, Op.INPUT, Op.CHOICE):
            return terms.base(f"any {part!r}", part.kind)
        return None

    return terms.substitute(term, replacement)


@pytest.mark.usefixtures("samples")
def test_proved_inclusions_hold_of_random_relations():
    proved = 0
    for seed in seeds(40):
        texts = pairs.expressions(seed)
        model = relmodel.Model(relmodel.text('include "cos.cat"'), show=tuple(texts))
        shown = model.plan(RISCV, frozenset(), {}).shown
        sides = [opaque(shown[text]) for text in texts]
        prover = inclusion.Prover(laws.Laws((), ()), NO_DEADLINE)
        for part, whole in (sides, sides[::-1]):
            if Congruence(prover).includes(part, whole):
                proved += 1
                for world in map(Arbitrary, range(25)):
                    edges = relations.evaluate(part, world)
                    assert edges <= relations.evaluate(whole, world), (seed, texts)
    assert proved >= len(seeds(40))


@pytest.mark.usefixtures("samples")
def test_no_small_test_refutes_a_proof():
    proved = 0
    for seed in seeds(10):
        texts = pairs.models(seed)
        first, second = (relmodel.load_model(relmodel.text(text)) for text in texts)
        found = relmodel.distinguish_both(first, second, "RISCV", 0)
        ways = (found.first_in_second, second, first), (found.second_in_first, first, second)
        for way, forbidding, allowing in ways:
            if way.proved and not any("let rec" in x and "\\" in x for x in texts):
                proved += 1
                search = relmodel.distinguish(
                    forbidding, allowing, "RISCV", 3,
                    only=["aq", "amo", "addr", "fence.rw.rw"], flags=found.verdict == "equivalent",
                )  # fmt: skip
                assert not search.test, (seed, texts)
    assert proved >= len(seeds(10)) // 2


def broken_laws(test):
    known = laws.laws_of(test.architecture, test.variants)
    excess = [terms.difference(terms.sequence(x, x), x) for x in known.transitive]
    for skeleton in islice(skeletons(test, unrolled(test, 0, detailed=True)), 0, 40, 13):
        # No law is about two edges of rf, so all that a candidate may have can be there at once.
        sources = ((x, read) for read, writes in skeleton.sources.items() for x in writes)
        finals = ((x, x) for writes in skeleton.finals.values() for x in writes)
        inputs = {
            terms.RF: terms.constant(sources, Kind.RELATION),
            terms.FW: terms.constant(finals, Kind.SET),
        }
        value = Evaluator(EventTable([skeleton])).value
        for law in (*known.empty, *excess):
            if len(value(simplify(terms.substitute(law, inputs.get)))):
                yield law


def test_the_laws_hold_of_bundled_tests():
    tests = {}
    for path in sorted(files.bundled("litmus").rglob("*.litmus")):
        (test, *_) = formats.parse(files.read(path), formats.Options())
        if isinstance(test, relmodel.Test):
            tests.setdefault((test.architecture.name, test.variants), []).append(test)
    assert {name for name, _ in tests} >= {"X86", "RISCV", "AArch64", "PPC", "C", "PTX"}
    for test in (x for alike in tests.values() for x in alike[::8]):
        assert not list(broken_laws(test)), test.name


def test_the_laws_hold_of_updates_that_are_in_no_thread():
    text = "AArch64 A\nVariant=vmsa\nTTHM=HA\n{ [PTE(x)]=(af:0); 0:X1=x; }\nP0;\nLDR W0,[X1];"
    (test,) = relmodel.load_tests(relmodel.text(text + "\nexists (0:X0=0)"))
    assert not list(broken_laws(test))
    test.variants = frozenset()
    assert list(broken_laws(test))


def test_a_flush_is_an_access_that_neither_reads_nor_writes():
    (test,) = relmodel.load_tests(relmodel.text("X86_64 t {} P0; clflush (x); exists (x=0)"))
    assert list(broken_laws(test)) == []
    (left_out,) = relmodel.distinguish_relations("sc", "M", "R | W", "X86", 0).excluded
    assert "ClFlush" in left_out
    assert not relmodel.distinguish_relations("sc", "M", "R | W", "RISCV", 0).excluded
