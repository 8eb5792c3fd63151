import json
import random

import pytest

from relmodel.algebra import terms
from relmodel.algebra.terms import Kind
from relmodel.base.errors import UnsupportedError
from relmodel.base.limits import Deadline
from relmodel.cli import main
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import notes_of
from relmodel.query.table import EventTable
from relmodel.running import api, loading
from relmodel.sat.solver import Solver
from relmodel.tools.synthesis.formula import Gates
from relmodel.tools.synthesis.judge import Judge
from relmodel.tools.synthesis.programs import Programs
from relmodel.tools.synthesis.search import distinguish
from relmodel.tools.synthesis.vocabulary import Vocabulary, skeleton_of
from relmodel.tools.synthesis.writers import WRITABLE, writer_for


def model(text, name="mine.cat"):
    return loading.text(f'"A model"\n{text}', name)


def pairs(relation):
    return list(zip(relation.src.tolist(), relation.dst.tolist(), strict=True))


def smallest(first, second, architecture, events, **options):
    found = distinguish(first, second, architecture, events, **options)
    assert found.none_up_to == (found.test.events - 1 if found.test else events)
    return found.test and found.test.events


@pytest.mark.parametrize(("strong", "weak"), [("sc", "tso"), ("tso", "pso")])
def test_store_buffers(strong, weak):
    test = distinguish(strong, weak, "X86", 6).test
    assert (test.events, test.text.count("MOV")) == (4, 4)
    assert api.check(loading.text(test.text), strong).observation == "Never"
    assert api.check(loading.text(test.text), weak).observation == "Sometimes"
    assert smallest(weak, strong, "X86", 6) is None


def test_only_narrows_the_programs():
    unfenced = model('include "coherence.cat"\nacyclic [R];po | po;[W] | rfe | co | fr')
    assert smallest("tso", unfenced, "X86", 5, only=["sfence"]) is None
    assert "MFENCE" in distinguish("tso", unfenced, "X86", 5, only=["mfence"]).test.text


def test_a_difference_in_co_that_no_outcome_shows():
    """Of three racing writes, only the last is seen; so ordering the others changes nothing."""
    free = model('include "cos.cat"')
    ordered = model('include "cos.cat"\nacyclic co | [W \\ FW];po-loc;[W \\ FW]')
    assert smallest(ordered, free, "X86", 4, only=[]) is None
    last_too = model('include "cos.cat"\nacyclic co | [W];po-loc;[W]')
    assert smallest(last_too, free, "X86", 4, only=[]) == 2


def test_a_choice_that_only_one_model_makes():
    interleaving = model(
        "with order from linearisations(M, po | rf | co0 | amo)\n"
        "empty rf & ((order & loc);[W];(order & loc))\n"
    )
    assert smallest(interleaving, "sc", "X86", 4, only=[]) is None
    assert smallest("sc", interleaving, "X86", 4, only=[]) is None
    assert smallest(interleaving, "tso", "X86", 4, only=[]) == 4


def test_a_choice_among_written_out_options():
    either = model('include "coherence.cat"\nwith r from {po, [R];po}\nacyclic r | rfe | co | fr')
    assert smallest(either, "pso", "X86", 4, only=[]) is None
    assert smallest("tso", either, "X86", 4, only=[]) == 4


def test_recursion_is_the_least_fixed_point():
    recursive = model(
        'include "coherence.cat"\nlet step = po | amo | rf | co | fr\n'
        "let rec odd = step | even;step and even = odd;step\nirreflexive odd | even"
    )
    assert smallest(recursive, "sc", "X86", 4) is None
    assert smallest(recursive, "tso", "X86", 4) == 4


def test_scopes_and_variants():
    variant = loading.load_model("ptx", variants=["nvlitmus"], label="ptx -variant nvlitmus")
    test = distinguish("ptx", variant, "PTX", 5).test
    assert test.name == "ptx_vs_ptx-variant-nvlitmus"
    assert (test.forbidden.verdict.positive, test.allowed.verdict.positive > 0) == (0, True)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("catdep\nacyclic po", "catdep"),
        ("empty different-values(po)", "compares values"),
        ("let rec r = po \\ (r;r)\nempty r", "not monotone"),
    ],
)
def test_refusals(text, reason):
    with pytest.raises(UnsupportedError, match=reason):
        distinguish(model(text), "sc", "X86", 3)


@pytest.mark.parametrize(
    ("architecture", "text", "only", "untried"),
    [
        ("X86", "acyclic fencerel(MFENCE) | rf", None, []),
        ("X86", "acyclic fencerel(MFENCE) | rf", ["sfence"], ["MFENCE"]),
        ("X86", "acyclic addr | rf", None, ["addr"]),
        ("X86", "acyclic rf | 0 ; addr\nflag ~empty data as flagged", None, []),
        ("RISCV", "acyclic addr | data | ctrl | rmw | rf", None, []),
        ("AArch64", "acyclic fencerel(DSB.SY | DMB.SY) | rf", None, ["DSB.SY"]),
        ("PPC", "acyclic rmw | rf", None, ["EX"]),
        ("PTX", "acyclic syncbar | rf", None, ["syncbar"]),
        ("C", "with order from linearisations(M, po)", None, []),
        ("C", "with order from linearisations(LS, po)", None, ["LS"]),
        ("C", "acyclic [A] ; po | rf", None, ["NA"]),
        ("C", "acyclic rmw | rf", None, ["rmw"]),
        ("C", "enum Fences = 'mb\ninstructions F[Fences]\nacyclic fencerel(Mb)", None, ["'mb"]),
    ],
)
def test_what_no_instruction_fills_is_named(architecture, text, only, untried):
    for pair in ((model(text), model("")), (model(""), model(text))):
        assert distinguish(*pair, architecture, 1, only=only).untried == untried


def test_a_test_that_the_search_cannot_write_is_not_denied(tmp_path, capsys):
    path = tmp_path / "dsb.cat"
    path.write_text('"m"\ninclude "cos.cat"\nacyclic fencerel(DSB.SY) | fr')
    command = ["distinguish", str(path), f"{path} --define 'fr = 0'", "--arch", "AArch64"]
    assert main([*command, "--events", "2"]) == 0
    text = capsys.readouterr().out
    assert "Not tried: DSB.SY." in text
    assert "No AArch64 test" not in text
    main([*command, "--events", "2", "--format", "json"])
    assert json.loads(capsys.readouterr().out)["untried"] == ["DSB.SY"]


@pytest.mark.parametrize("architecture", WRITABLE)
def test_random_programs_mean_what_their_text_means(architecture):
    """Every base name and the default model's verdict are the same in SAT as in a real run."""
    writer, gates, default = writer_for(architecture), Gates(rounds=3), loading.load_model()
    vocabulary = Vocabulary(writer)
    programs, target = Programs(vocabulary, 5, gates), vocabulary.test.architecture
    judge, plan = Judge(programs, gates), default.plan(target, frozenset(), {})
    picks, clauses = judge.free_picks(plan)
    allowed = judge.allows(plan, picks).surely
    judging, sampling = Solver(gates, Deadline(None)), Solver(gates, Deadline(None))
    judging.add([*programs.clauses, *clauses])
    kinds = {name: Kind.SET if x.is_set else Kind.RELATION for name, x in target.names.items()}
    literals = {}
    for base in (terms.EVENTS, *map(terms.base, kinds, kinds.values())):
        edges = programs.symbols.value(programs.meaning(base))
        literals[base] = dict(zip(pairs(edges), notes_of(edges, gates).tolist(), strict=True))
    # Mentioning both signs of a gate makes its value in a solution exact.
    both_signs = [[x, -x] for edges in literals.values() for x in edges.values()]
    sampling.add([*programs.clauses, *both_signs])
    chance = random.Random(architecture)
    for _ in range(8):
        wanted = programs.thread_sizes(chance.choice([(5,), (3, 2), (2, 2, 1)]))
        for variable in chance.sample(programs.variables, 30):
            wanted += [variable] if sampling.solve([*wanted, variable]) else []
        solution = sampling.solve(wanted)
        sketch = programs.sketch(solution)._replace(name="random")
        text = writer.write(sketch)
        fixed = [x if x in solution else -x for x in programs.variables]
        positive = api.check(loading.text(text), default).verdict.positive
        assert bool(judging.solve([*fixed, allowed])) == bool(positive), text
        events = [a for (a, _), x in literals[terms.EVENTS].items() if x in solution]
        real = Evaluator(EventTable([skeleton_of(writer, sketch)]))
        for base, edges in literals.items():
            ours = [tuple(map(events.index, pair)) for pair, x in edges.items() if x in solution]
            assert ours == pairs(real.value(base)), f"{base} in {text}"


def test_command(tmp_path, capsys):
    assert main(["distinguish", "sc", "tso", "--arch", "RISCV", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out == (tmp_path / "sc_vs_tso.litmus").read_text()
    assert main(["distinguish", "tso", "sc", "--arch", "X86", "--events", "3"]) == 0
    assert capsys.readouterr().out.startswith("No X86 test of up to 3 events has an outcome that")
    limited = ["--timeout", "1e-9", "--format", "json"]
    assert main(["distinguish", "tso", "sc", "--arch", "X86", *limited]) == 3
    record = json.loads(capsys.readouterr().out)
    assert (record["timed_out"], record["none_up_to"], record["test"]) == (True, 0, None)
