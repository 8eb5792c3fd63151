"""The sets and relations that a model of AArch64 can use."""

from __future__ import annotations

from relmodel.program.architecture import Architecture, event_set, relation

BARRIER_OPTIONS = (
    "SY",
    "LD",
    "ST",
    *(domain + kind for domain in ("ISH", "OSH", "NSH") for kind in ("", "LD", "ST")),
)
#: Arm's model mentions these, and no test that we accept has such events.
_ABSENT = {
    "tag accesses": ("T",),
    "speculated accesses": ("S",),
    "guarded control stack accesses": ("GCS",),
    "page table updates": ("AF", "DB"),
    "TLB maintenance": ("TLBI", "TLBIIS", "TLBInXS"),
    "cache maintenance": ("DC.CVAU", "IC.IVAU", "IC.IALLU", "IC.IALLUIS"),
    "translation faults": ("MMU", "D-MMU", "Translation", "AccessFlag", "Permission"),
    "faults and exceptions": ("FAULT", "TagCheck", "SVC", "EXC-ENTRY", "EXC-RET"),
}

ARCHITECTURE = Architecture(
    name="AArch64",
    default_model="aarch64",
    mixed_sizes=True,
    own_names={
        **{
            f"{barrier}.{option}": event_set(f"{barrier} {option}")
            for barrier in ("DMB", "DSB")
            for option in BARRIER_OPTIONS
        },
        "ISB": event_set("instruction synchronization barriers"),
        "A": event_set("acquire reads: LDAR, LDAXR and the A forms of atomics"),
        "Q": event_set("acquire reads of the weaker, RCpc kind: LDAPR"),
        "L": event_set("release writes: STLR, STLXR and the L forms of atomics"),
        "X": event_set("the reads and writes of CAS, SWP and the LD and ST atomics"),
        "EX": event_set("load-exclusive and successful store-exclusive accesses"),
        "NoRet": event_set("reads of atomics whose result goes to the zero register"),
        "NT": event_set("non-temporal accesses: LDNP and STNP"),
        "sm": relation(
            "same access: [M], the pieces of a mixed-size access, and the halves of LDXP or STXP",
            "[M] | sm | sm^-1",
        ),
        "si": relation("another name for sm", "sm"),
        "data": relation("data dependency", "data & po"),
        "pick-addr": relation("like addr, but through the condition of a CSEL or a CAS"),
        "pick-data": relation("like data, but through the condition of a CSEL or a CAS"),
        "pick-ctrl": relation("like ctrl, but through the condition of a CSEL or a CAS"),
        **{
            name: event_set(f"{meaning}: none", "{}")
            for meaning, names in _ABSENT.items()
            for name in names
        },
    },
)
