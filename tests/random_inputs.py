"""Random RISC-V tests, recorded runs and cat models, from a seed."""

import random
from itertools import zip_longest

SETS = ["R", "W", "M", "IW", "FW", "F", "X", "EX", "Acq", "Rel", "B", "Fence.rw.rw"]
RELATIONS = ["po", "rf", "co", "fr", "loc", "int", "ext", "id", "po-loc", "rfe", "rfi", "coe"]
RELATIONS += ["fre", "addr", "data", "ctrl", "rmw", "rf", "co", "fr", "po", "0"]


def litmus(seed, accesses=5):
    rng = random.Random(seed)
    threads = [[] for _ in range(rng.choice([2, 2, 3]))]
    loaded = [[] for _ in threads]
    for step in range(accesses):
        t = step if step < len(threads) else rng.randrange(len(threads))
        code, place, register = threads[t], rng.choice(["x1", "x2"]), f"x{10 + step}"
        value = "x4"
        code.append(f"li x4,{step + 1}")
        if loaded[t] and rng.random() < 0.5:
            source = rng.choice(loaded[t])
            match rng.randrange(5):
                case 0:
                    code += [f"xor x5,{source},{source}", f"add x5,x5,{place}"]
                    place = "x5"
                case 1:
                    code += [f"bne {source},x0,L{step}", "addi x4,x4,8", f"L{step}:"]
                case 2:
                    code += [f"beq {source},x0,L{step}", "fence rw,rw", f"L{step}:"]
                case 3:
                    code.append(f"addi x4,{source},1")
                case _:
                    value = source
        if rng.random() < 0.15:
            code.append(rng.choice(["fence rw,rw", "fence w,w", "fence r,rw"]))
        kind = rng.choices(["lw", "lw.aq", "sw", "sw.rl", "amo", "lrsc"], [6, 1, 6, 1, 1, 1])[0]
        if kind.startswith("sw"):
            code.append(f"{kind} {value},0({place})")
            continue
        loaded[t].append(register)
        if kind == "amo":
            code.append(f"amoswap.w {register},{value},({place})")
        elif kind == "lrsc":
            code += [f"lr.w {register},({place})", f"sc.w x6,{value},({place})"]
        else:
            code.append(f"{kind} {register},0({place})")
    places = [f"{t}:{r}" for t, registers in enumerate(loaded) for r in registers] + ["x"]
    atoms = [f"{place}={rng.randrange(3)}" for place in places]
    rows = zip_longest(*([f"P{t}", *code] for t, code in enumerate(threads)), fillvalue="")
    return "\n".join([
        f"RISCV random-{seed}",
        "{ " + " ".join(f"{t}:x1=x; {t}:x2=y;" for t in range(len(threads))) + " }",
        *(" | ".join(row) + " ;" for row in rows),
        f"locations [{'; '.join(places)};]",
        f"filter (not ({rng.choice(atoms)}))" if rng.random() < 0.2 else "",
        "exists (" + " /\\ ".join(rng.sample(atoms, min(2, len(atoms)))) + ")",
    ])  # fmt: skip


class _Model:
    def __init__(self, seed):
        self.rng, self.names = random.Random(seed), list(RELATIONS)

    def events(self, depth):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.6:
            return rng.choice(SETS)
        sign = rng.choice("|&\\")
        return rng.choice([
            lambda: f"({self.events(depth - 1)} {sign} {self.events(depth - 1)})",
            lambda: f"(~{self.events(depth - 1)})",
            lambda: f"{rng.choice(['domain', 'range'])}({self.relation(depth - 1)})",
        ])()  # fmt: skip

    def relation(self, depth):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.15:
            return rng.choice(self.names)
        a, b = self.relation(depth - 1), self.relation(depth - 1)
        s, t = self.events(depth - 1), self.events(depth - 1)
        return "(" + rng.choice([
            f"{a} | {b}", f"{a} | {b}", f"{a} ; {b}", f"{a} ; {b}", f"{a} & {b}", f"{a} \\ {b}",
            f"{a}+", f"{a}* ; {b}", f"{a}? ; {b}", f"{a}^-1", f"{a} & (~{b})",
            f"[{s}] ; {a} ; [{t}]", f"{a} & ({s} * {t} | {t} * M)",
            f"{a} ; [{s}] ; {b} ; {a}", f"{a} & ({s} * {t})", f"({s} * {t}) \\ {a}",
        ]) + ")"  # fmt: skip

    def definition(self, name):
        a, b, c = (self.relation(2) for _ in range(3))
        ordered = self.rng.choice(["X | EX", "F", "Acq | Rel"])
        text = self.rng.choice([
            f"let {name} = {self.relation(3)}",
            f"let {name} = {self.relation(3)}",
            f"let rec {name} = {a} | {name} ; {name}",
            f"let rec {name} = {a} | {b} ; {name}x and {name}x = {c} | {name} ; {b}",
            f"let rec {name} = {name} | ({a} \\ ({name} ; {b}))",
            f"with {name} from {{{a}, {b}}}",
            f"with {name} from linearisations({ordered}, {a})",
            f"let {name} = if {a} = 0 then {b} else {c}",
        ])  # fmt: skip
        self.names += [name] * 3
        return text

    def check(self, name):
        rng, relation = self.rng, self.relation(2)
        return rng.choice([
            f"acyclic {relation} \\ id | {rng.choice(['rf', 'rfe', 'po'])} | co",
            f"acyclic {relation} & po | rfe | co | fr",
            f"irreflexive {relation} ; {rng.choice(['rf', 'fr', 'co'])}",
            f"empty {relation} & {rng.choice(['rf', 'fre', 'co'])}",
            f"~empty {relation} | rfe",
            f"flag ~empty {relation}",
            f"flag ~acyclic {relation}",
            f"flag irreflexive {relation}",
            f"undefined_unless empty {self.events(2)} & FW",
        ]) + f" as {name}"  # fmt: skip


def model(seed, prelude=""):
    """`prelude` defines the names in SETS that an architecture lacks."""
    maker = _Model(seed)
    lines = [
        f'"random {seed}"',
        f'include "{maker.rng.choice(["cos", "cos-opt", "coherence"])}.cat"',
        *prelude.splitlines(),
    ]
    lines += [maker.definition(f"r{i}") for i in range(maker.rng.randrange(3))]
    return (
        "\n".join(lines + [maker.check(f"a{i}") for i in range(maker.rng.randrange(1, 4))]) + "\n"
    )


def recorded(seed, events=7):
    """A run whose reads see any value that is written, so that about half are forbidden."""
    rng = random.Random(seed)
    rows = [
        [rng.randrange(3), rng.choice("RRRWWWWUF"), rng.choice("xy"), rng.randrange(1, 3)]
        for _ in range(events)
    ]
    lines = ["thread,kind,location,value,old"]
    for row in rows:
        others = [x[3] for x in rows if x is not row and x[1] in "WU" and x[2] == row[2]]
        seen = rng.choice([0, *others])
        cells = [*row[:3], seen, ""] if row[1] == "R" else [*row, seen]
        lines.append(",".join(map(str, cells)))
    return "\n".join(lines)
