"""The sets and relations that a model of AArch64 can use."""

from __future__ import annotations

from itertools import chain

from relmodel.program.architecture import Architecture, Predefined, event_set, relation

BARRIER_OPTIONS = (
    "SY",
    "LD",
    "ST",
    *(domain + kind for domain in ("ISH", "OSH", "NSH") for kind in ("", "LD", "ST")),
)
#: The variant of every test that may take an exception, or maintains a cache or a TLB.
SYSTEM = "system level"
CACHE_OPERATIONS = (
    "DC.CVAU", "DC.CVAC", "DC.CIVAC", "DC.IVAC", "IC.IVAU", "IC.IALLU", "IC.IALLUIS",
)  # fmt: skip
#: Each memory attribute of a descriptor is one of a group. The first is the default.
NORMAL_ATTRIBUTES = (
    ("Normal", "TaggedNormal"),
    ("ISH", "NSH", "OSH"),
    ("iWB", "iWT", "iNC"),
    ("oWB", "oWT", "oNC"),
)
DEVICE_ATTRIBUTES = ("Device-GRE", "Device-nGRE", "Device-nGnRE", "Device-nGnRnE")


def _sets(variant: str, meanings: dict[str, str], definition: str = "#") -> dict[str, Predefined]:
    """Return sets that are known to be empty without a variant. # stands for each one's name."""
    return {
        name: event_set(meaning, f'if "{variant}" then {definition.replace("#", name)} else {{}}')
        for name, meaning in meanings.items()
    }


#: Only writes are tagged by their value. A read takes after its source.
_BY_VALUE = "# | range([#] ; rf)"
_SYSTEM_NAMES = {
    **_sets(SYSTEM, {
        "NExp": "implicit accesses: to descriptors, tags and instructions",
        "FAULT": "faults",
        "FAULT-RD": "faults of reads, and those of instructions that access nothing",
        "FAULT-WR": "faults of writes",
        "EXC-ENTRY": "exception entries: all faults but asynchronous ones",
        "EXC-RET": "exception returns: ERET",
        "SVC": "supervisor calls",
        "UndefinedInstruction": "faults of UDF, and of fetching what is no instruction",
        **{name: name.replace(".", " ") for name in CACHE_OPERATIONS},
        "TLBI": "TLB invalidations",
        "TLBIIS": "those that are broadcast",
        "TLBInXS": "those with the nXS qualifier",
        "TLBIALL": "those that name no address",
    }),
    "Exp": event_set("explicit accesses", f'if "{SYSTEM}" then M \\ NExp else M'),
    **_sets("memtag", {"T": "accesses to memory tags", "TagCheck": "tag check faults"}),
    **_sets("ifetch", {"Instr": "accesses to code"}),
    **_sets("ifetch", {
        "Restricted-CMODX": "those whose instruction may not be changed while it is executed",
    }, _BY_VALUE),
    **_sets("vmsa", {
        "PTE": "accesses to descriptors",
        "PA": "accesses to data, at a physical address",
        "AF": "implicit accesses that may set the access flag",
        "DB": "implicit accesses that may set the dirty state",
        "SPURIOUS": "updates of the access flag that no instruction asks for",
        "MMU": "faults of translation",
        "Translation": "faults on an invalid descriptor",
        "AccessFlag": "faults on a clear access flag",
        "Permission": "faults on an access that the descriptor does not permit",
    }),
    "D-PTE": event_set("accesses to the descriptors of data: all of PTE", "PTE"),
    "D-MMU": event_set("faults of translating data: all of MMU", "MMU"),
    **_sets("vmsa", {
        "PTEV": "accesses of a valid descriptor",
        "PTEINV": "accesses of an invalid descriptor",
        "PTEAF0": "accesses of a descriptor with af:0",
        "PTEDB0": "accesses of a descriptor with db:0",
        **{
            f"PTE{name}": f"accesses of a descriptor with the attribute {name}"
            for name in chain(*NORMAL_ATTRIBUTES, DEVICE_ATTRIBUTES)
        },
    }, _BY_VALUE),
    "PTEMemAttr": event_set("accesses of a descriptor with attributes", "PTEV | PTEINV"),
    "same-page": relation("joins writes of descriptors, and initial writes, by physical page"),
    "same-entry": relation("joins a TLBI with the initial write of the descriptor that it names"),
    "inv-domain": relation(
        "between a TLBI and the accesses to the descriptors that it covers",
        'if "vmsa" then (let named = [TLBI] ; same-entry | TLBIALL * domain(same-entry) in '
        "let covers = named ; [PTE] ; loc in covers | covers^-1) else 0",
    ),
    "alias": relation("between accesses of descriptors of one page", "same-oa(PTE * PTE)"),
    "PTEtoPA": relation(
        "from an access of a descriptor to the accesses to its page",
        "(rf^-1)? ; [PTE] ; same-page ; [PA] ; loc ; [M]",
    ),
    "S": event_set("speculated accesses: none", "{}"),
    "GCS": event_set("guarded control stack accesses: none", "{}"),
}  # fmt: skip

ARCHITECTURE = Architecture(
    name="AArch64",
    default_model="aarch64",
    two_event_updates=True,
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
        **_SYSTEM_NAMES,
    },
    event_names={
        ("SPURIOUS", "R"): "Spontaneous TTD Read",
        ("SPURIOUS", "W"): "Spontaneous Hardware Update",
        ("NExp", "PTE", "R"): "Implicit TTD Read",
        ("NExp", "PTE", "W"): "Hardware Update",
        ("NExp", "T"): "Implicit Tag Read",
        ("NExp", "Instr"): "Implicit Instruction Read",
        ("Translation",): "Translation Fault",
        ("AccessFlag",): "Access Flag Fault",
        ("Permission",): "Permission Fault",
        ("TagCheck", "EXC-ENTRY"): "Tag Check Fault",
        ("TagCheck",): "Asynchronous Tag Check Fault",
        ("UndefinedInstruction",): "Undefined Instruction Exception",
        ("SVC",): "Supervisor Call",
        ("EXC-RET",): "Exception Return",
        ("TLBI",): "TLBI",
        **{(name,): name.replace(".", " ") for name in CACHE_OPERATIONS},
    },
    features={
        "vmsa": ("virtual memory", ("PTE", "TLBI")),
        "memtag": ("memory tags", ("T", "TagCheck")),
        "ifetch": ("instruction fetch", ("Instr", "IC.IVAU")),
        SYSTEM: ("faults and system instructions", ("FAULT", "EXC-ENTRY", "NExp")),
    },
)
