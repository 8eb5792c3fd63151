import json
import random
from collections import Counter, defaultdict

import pytest

from relmodel.algebra import terms
from relmodel.algebra.terms import Kind
from relmodel.base.errors import InputError, UnsupportedError
from relmodel.base.limits import Deadline
from relmodel.cli import main
from relmodel.query.evaluator import Evaluator
from relmodel.query.relation import notes_of
from relmodel.query.table import EventTable
from relmodel.running import api, loading
from relmodel.sat.solver import Solver
from relmodel.tools.synthesis.formula import Gates
from relmodel.tools.synthesis.judge import Judge
from relmodel.tools.synthesis.probing import skeleton_of
from relmodel.tools.synthesis.programs import Programs
from relmodel.tools.synthesis.registers import Registers
from relmodel.tools.synthesis.search import distinguish
from relmodel.tools.synthesis.solutions import sketch_of
from relmodel.tools.synthesis.vocabulary import Vocabulary
from relmodel.tools.synthesis.writers import WRITABLE, writer_for
from tests.tools.synthesis.kernel import MACROS, kernel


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


def test_clusters_are_placed_only_where_they_matter():
    narrow = loading.load_model(
        "ptx", defines=["sr = sr & (scta | (M \\ CLUSTER) * (M \\ CLUSTER))"]
    )
    assert "P1@cta 1,cluster 0" in distinguish("ptx", narrow, "PTX", 3, only=[]).test.text
    assert "cluster" not in distinguish("sc", "ptx", "PTX", 3, only=["weak"]).test.text


def test_scopes_and_variants():
    variant = loading.load_model("ptx", variants=["nvlitmus"], label="ptx -variant nvlitmus")
    test = distinguish("ptx", variant, "PTX", 5).test
    assert test.name == "ptx_vs_ptx-variant-nvlitmus"
    assert (test.forbidden.verdict.positive, test.allowed.verdict.positive > 0) == (0, True)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("catdep\nwith r from linearisations(Rreg, po)", "register events"),
        ("empty different-values(po)", "compares values"),
        ("let rec a = po \\ a and b = po \\ a\nempty a", "still changing"),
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
        ("X86", "acyclic rf | 0 ; addr\nflag ~empty data as flagged", None, ["data"]),
        ("RISCV", "acyclic addr | data | ctrl | rmw | rf", None, []),
        ("AArch64", "acyclic fencerel(DSB.ISH | DMB.SY) | rf", None, ["DSB.ISH"]),
        ("PPC", "acyclic rmw | rf", None, ["EX"]),
        ("PTX", "acyclic syncbar | rf", None, ["syncbar"]),
        ("C", "with order from linearisations(M, po)", None, []),
        ("C", "with order from linearisations(LS, po)", ["sc"], ["LS"]),
        ("C", "acyclic [A] ; po | rf", ["sc"], ["NA"]),
        ("C", "acyclic rmw | rf", None, ["rmw"]),
        ("C", "enum Fences = 'mb\ninstructions F[Fences]\nacyclic fencerel(Mb)", None, ["'mb"]),
    ],
)
def test_what_no_instruction_fills_is_named(architecture, text, only, untried):
    for pair in ((model(text), model("")), (model(""), model(text))):
        assert distinguish(*pair, architecture, 1, only=only).untried == untried


def test_a_test_that_the_search_cannot_write_is_not_denied(tmp_path, capsys):
    path = tmp_path / "dsb.cat"
    path.write_text('"m"\ninclude "cos.cat"\nacyclic fencerel(DSB.ISH) | fr')
    command = ["distinguish", str(path), f"{path} --define 'fr = 0'", "--arch", "AArch64"]
    assert main([*command, "--events", "2"]) == 0
    text = capsys.readouterr().out
    assert "Not tried: DSB.ISH." in text
    assert "No AArch64 test" not in text
    main([*command, "--events", "2", "--format", "json"])
    assert json.loads(capsys.readouterr().out)["untried"] == ["DSB.ISH"]


def edges_of(programs, term, gates):
    edges = programs.symbols.value(term)
    return dict(zip(pairs(edges), notes_of(edges, gates).tolist(), strict=True))


def samples(programs, gates, shown, seed):
    """Yield solutions in which the `shown` gates have their exact values."""
    solver, chance = Solver(gates, Deadline(None)), random.Random(seed)
    solver.add([*programs.clauses, *([x, -x] for x in shown)])
    for _ in range(6):
        wanted = programs.thread_sizes(chance.choice([(5,), (3, 2), (2, 2, 1)]))
        for variable in chance.sample(programs.variables, 30):
            wanted += [variable] if solver.solve([*wanted, variable]) else []
        yield solver.solve(wanted)


def bases(architecture):
    kinds = {
        name: Kind.SET if x.is_set else Kind.RELATION for name, x in architecture.names.items()
    }
    return [terms.EVENTS, *map(terms.base, kinds, kinds.values())]


@pytest.mark.parametrize("architecture", [*WRITABLE, "kernel"])
def test_random_programs_mean_what_their_text_means(architecture):
    """Every base name and a model's verdict are the same in SAT as in a real run."""
    macros, judged = (
        (MACROS, kernel()) if architecture == "kernel" else (None, loading.load_model())
    )
    writer = writer_for("C" if macros else architecture, loading.options_for(judged, macros))
    vocabulary, gates = Vocabulary(writer), Gates(rounds=3)
    programs, target = Programs(vocabulary, 5, gates), vocabulary.test.architecture
    judge = Judge(programs, gates, judged.plan(target, frozenset(), {}), detailed=False)
    picks, clauses = judge.free_picks()
    allowed, judging = judge.allows(picks).surely, Solver(gates, Deadline(None))
    judging.add([*programs.clauses, *clauses])
    literals = {base: edges_of(programs, programs.meaning(base), gates) for base in bases(target)}
    shown = [x for edges in literals.values() for x in edges.values()]
    for solution in samples(programs, gates, shown, architecture):
        sketch = sketch_of(programs, solution)._replace(name="random")
        text = writer.write(sketch)
        fixed = [x if x in solution else -x for x in programs.variables]
        positive = api.check(loading.text(text), judged, macros=macros).verdict.positive
        assert bool(judging.solve([*fixed, allowed])) == bool(positive), text
        events = [a for (a, _), x in literals[terms.EVENTS].items() if x in solution]
        real = Evaluator(EventTable([skeleton_of(writer, sketch)]))
        for base, edges in literals.items():
            ours = [tuple(map(events.index, pair)) for pair, x in edges.items() if x in solution]
            assert ours == pairs(real.value(base)), f"{base} in {text}"


def shape(relations):
    """Describe each event by the edges around it, so that numbering makes no difference."""
    colours = Counter()
    for _ in range(3):
        around = defaultdict(list)
        for name, edges in relations.items():
            for a, b in edges:
                around[a].append((name, "to", colours[b]))
                around[b].append((name, "from", colours[a]))
        colours = {event: hash(tuple(sorted(edges))) for event, edges in around.items()}
    return {name: len(edges) for name, edges in relations.items()}, sorted(colours.values())


@pytest.mark.parametrize("architecture", ["AArch64", "RISCV", "PPC", "X86"])
def test_register_events_are_those_of_a_real_run(architecture):
    writer, gates = writer_for(architecture), Gates(rounds=0)
    programs = Programs(Vocabulary(writer, detailed=True), 5, gates)
    meaning, names = (
        Registers(programs, gates).meaning,
        bases(programs.vocabulary.test.architecture),
    )
    literals = {base: edges_of(programs, meaning(base), gates) for base in names}
    shown = [x for edges in literals.values() for x in edges.values()]
    for solution in samples(programs, gates, shown, architecture):
        sketch = sketch_of(programs, solution)._replace(name="random")
        real = Evaluator(EventTable([skeleton_of(writer, sketch, detailed=True)]))
        ours = {
            str(k): [p for p, x in edges.items() if x in solution] for k, edges in literals.items()
        }
        theirs = {str(base): pairs(real.value(base)) for base in names}
        assert shape(ours) == shape(theirs), writer.write(sketch)


def test_a_model_with_register_events_against_one_without():
    rest = 'include "coherence.cat"\nacyclic {} | [W];po;[W] | rfe | co | fr'
    through = "[R] ; (iico_data | rf-reg)+ ; [{}] ; iico_data+ ; [M]"
    given = model(rest.format("addr"))
    addresses, data = (model("catdep\n" + rest.format(through.format(x))) for x in ("ADDR", "DATA"))
    only = {"only": ["addr", "data"]}
    assert smallest(given, addresses, "AArch64", 4, **only) is None
    assert smallest(addresses, given, "AArch64", 4, **only) is None
    assert smallest(addresses, data, "AArch64", 4, **only) == 4


def test_the_kernels_primitives():
    def text(define, only):
        return distinguish(kernel(), kernel(define), "C", 4, only=only, macros=MACROS).test.text

    assert "rcu_read_lock();" in text("sections = 0", ["rcu-lock", "rcu-unlock", "sync-rcu"])
    assert "cmpxchg(x, 0, 1)" in text("atomic = 0", ["cas"])
    with pytest.raises(InputError, match="nothing called 'wmb'"):
        text("atomic = 0", ["wmb"])


def test_a_flag_is_a_difference_either_way_round():
    calm = loading.load_model("rc11", skip=["data-race"], label="calm")
    for pair in (("rc11", calm), (calm, "rc11")):
        test = distinguish(*pair, "C", 2, only=["na"]).test
        assert (test.events, test.flag) == (2, "*undef*")
        assert [test.forbidden.undefined, test.allowed.undefined] == [x == "rc11" for x in pair]
    assert smallest("rc11", calm, "C", 2, only=["sc"]) is None


def test_a_flag_that_another_outcome_raises_needs_a_filter():
    always = model('include "cos.cat"\nflag ~empty rf as seen')
    external = model('include "cos.cat"\nflag ~empty [IW] ; rf as seen')
    assert "filter (" in distinguish(always, external, "X86", 2).test.text


def test_an_outcome_without_a_flag_comes_first():
    found = distinguish("sc", "rc11", "C", 4, only=["na"])
    assert (found.none_up_to, found.test.events, found.test.allowed.flags) == (1, 4, set())


def test_command(tmp_path, capsys):
    assert main(["distinguish", "sc", "tso", "--arch", "RISCV", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out == (tmp_path / "sc_vs_tso.litmus").read_text()
    assert main(["distinguish", "tso", "sc", "--arch", "X86", "--events", "3"]) == 0
    assert capsys.readouterr().out.startswith("No X86 test of up to 3 events has an outcome that")
    limited = ["--timeout", "1e-9", "--format", "json"]
    assert main(["distinguish", "tso", "sc", "--arch", "X86", *limited]) == 3
    record = json.loads(capsys.readouterr().out)
    assert (record["timed_out"], record["none_up_to"], record["test"]) == (True, 0, None)


def test_a_search_with_no_time_rules_nothing_out(cli):
    done = cli("distinguish", "sc", "tso", "--arch", "X86", "--timeout", "1e-9")
    assert (done.status, done.out) == (
        3,
        "The time ran out at 1 event.\nNo test has been ruled out.\n",
    )
