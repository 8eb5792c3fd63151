"""What differs between architectures, as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Predefined(NamedTuple):
    """A name that models may use.

    Without a definition, a set holds the events with that tag, and a relation comes from the
    events' keys and links or the threads' scopes. A definition is a cat expression over the names
    before it, its own (in that plain meaning) and the built-in choices of `cat.choices`.
    """

    is_set: bool
    meaning: str
    definition: str = ""
    #: For the relation of a scope, what pictures call an instance of it.
    instance: str = ""


def event_set(meaning: str, definition: str = "") -> Predefined:
    return Predefined(True, meaning, definition)


def relation(meaning: str, definition: str = "") -> Predefined:
    return Predefined(False, meaning, definition)


def same_scope(meaning: str, instance: str) -> Predefined:
    """A relation that `Thread.scopes` gives."""
    return Predefined(False, meaning, instance=instance)


#: The variant that cuts every access into pieces. A test that is cut without it gets it too.
MIXED = "mixed"
#: Such a test also gets this one, as its model may never have been meant for pieces.
CUT_UNASKED = "cut unasked"
#: The variants that herd7's -machsize stands for, with the bytes in a piece.
PIECE_SIZES = {"machsize:byte": 1, "machsize:short": 2, "machsize:word": 4, "machsize:quad": 8}

COMMON_NAMES = {
    "M": event_set("memory accesses, initial writes included"),
    "R": event_set("memory reads"),
    "W": event_set("memory writes, initial ones included"),
    "IW": event_set("initial writes"),
    "FW": event_set("the final write of each location that the test observes"),
    "F": event_set("fences"),
    "B": event_set("branching events"),
    "BCC": event_set("conditional branches"),
    "PRED": event_set("decisions inside one instruction"),
    "Rreg": event_set("register reads (catdep models only)"),
    "Wreg": event_set("register writes (catdep models only)"),
    "ADDR": event_set("register reads that feed an address (catdep models only)"),
    "DATA": event_set("register reads that feed a stored value (catdep models only)"),
    "Exp": event_set("explicit accesses: all of M", "M"),
    "EXEC": event_set("accesses that are not speculated: all of M", "M"),
    "NExp": event_set("implicit accesses: none", "{}"),
    "SPEC": event_set("speculated accesses: none", "{}"),
    "SPURIOUS": event_set("spurious updates: none", "{}"),
    "po": relation("program order, between different instructions"),
    "rf": relation("reads-from: from a write to each read that takes its value"),
    "loc": relation("same location"),
    "int": relation("same thread; initial writes are in none"),
    "ext": relation("different threads; initial writes are external to every thread"),
    "id": relation("identity", "[_]"),
    "addr": relation("address dependency"),
    "data": relation("data dependency"),
    "ctrl": relation("control dependency"),
    "iico_data": relation("data flow inside an instruction"),
    "iico_ctrl": relation("control flow inside an instruction"),
    "iico_order": relation("other ordering inside an instruction"),
    "rf-reg": relation("from a register write to the reads of it (catdep models only)"),
    "same-instance": relation("same execution of one instruction"),
    "same-low-order-bits": relation("same offset from the start of a variable"),
    "sm": relation(
        "same memory access: the identity on M, and the pieces of a mixed-size access",
        f'if "{MIXED}" then [M] | sm | sm^-1 else [M]',
    ),
    "si": relation("another name for sm", "sm"),
    "pco": relation(
        "the part of co that is given: initial writes first, final writes last",
        r"loc & (IW * (W \ IW) | (W \ FW) * FW)",
    ),
}
#: These are empty unless the model is catdep.
REGISTER_NAMES = frozenset({"Rreg", "Wreg", "ADDR", "DATA", "rf-reg"})
ONE_EVENT_UPDATES = {"amo": "an atomic instruction is one event, so amo is empty"}


class Question(NamedTuple):
    """Which executions a test is about, where it says so with the model's relations."""

    #: Statements in cat that follow the model. `data-races` is what its race flags report.
    checks: str
    #: If given, the model's axioms are left out, apart from those with these names.
    only_axioms: frozenset[str] | None = None


@dataclass(eq=False, repr=False)
class Architecture:
    """What models may name, and the rules that the tests of one format follow."""

    name: str
    #: The bundled model for tests that are run without one.
    default_model: str
    #: Names beside, or in place of, COMMON_NAMES. `try` in a model tells unbound from empty.
    own_names: Mapping[str, Predefined]
    #: Whether models are read with Dartagnan's grammar where it differs from herd7's.
    dartagnan: bool = False
    #: Otherwise: the names to add or replace for a model in Dartagnan's dialect.
    dartagnan_names: Mapping[str, Predefined] = field(default_factory=dict)
    #: Whether every model sees register events, as a catdep one does.
    has_register_events: bool = False
    #: How often a backward jump is taken, unless the user says.
    unroll: int = 2
    #: Whether one instruction may have accesses in no order, as a C statement may.
    unordered_operands: bool = False
    #: Whether every update is a read and a write, so that no event is both. Proofs rely on it.
    two_event_updates: bool = False
    #: The sets of events that are in M, but in neither R nor W. Proofs rely on it too.
    other_accesses: tuple[str, ...] = ()
    #: Whether accesses that overlap are cut into pieces. Otherwise they are refused.
    mixed_sizes: bool = False
    #: Whether a misaligned access is an access to each of its bytes. Otherwise it is refused.
    bytewise_if_misaligned: bool = False
    #: Whether a read may be narrower than the writes to its address, without any being cut.
    narrow_reads: bool = False
    #: Whether accesses are confined to their variable: a wider one is cut to the declared size,
    #: and there is no initial value to read outside it.
    confined_accesses: bool = False
    #: Whether its reader sees to it that no two locations overlap, however they are aligned.
    checks_sizes: bool = False
    #: Whether a value that nothing determines may be any that the condition asks for.
    free_values_match: bool = False
    #: Whether its tests have no final state, so that one witness is all that there is to find.
    verdict_only: bool = False
    #: The flags by which its models report a data race.
    race_flags: frozenset[str] = frozenset({"data-race"})
    #: Flags that only inform, as an outcome stands with them. A test or a log need not state them.
    advisory_flags: frozenset[str] = frozenset()
    #: For lint: standard names that no test without macros fills, and why.
    unfilled: Mapping[str, str] = field(default_factory=dict)
    #: For lint: whether it has other architectures' names, so that it runs models meant for them.
    borrows_names: bool = False
    #: For each variant that gives its tests further kinds of events: what people call those, and
    #: some names, of which a model that knows the events uses one at least.
    features: Mapping[str, tuple[str, tuple[str, ...]]] = field(default_factory=dict)
    #: What its manual calls the events that have all of some tags. The first that fits counts.
    event_names: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    #: A format that asks questions has a copy of its architecture for each.
    question: Question | None = None

    def __repr__(self) -> str:
        return f"<Architecture {self.name}>"

    @property
    def orders_within_instructions(self) -> bool:
        """Whether po goes from a read to the write of the same instruction."""
        return "po" in self.own_names

    @property
    def names(self) -> dict[str, Predefined]:
        common = {name: x for name, x in COMMON_NAMES.items() if name not in self.own_names}
        return common | dict(self.own_names)
