"""Random pairs of models that are alike, and often the same."""

import random
import re

from tests import random_inputs

#: Some of these are laws, and others only look like one.
REWRITES = [
    ("A ; (B | C)", "A ; B | A ; C"), ("A ; (B & C)", "(A ; B) & (A ; C)"),
    ("(A | B)+", "(A* ; B)+ ; A* | A+"), ("(A | B)+", "A+ | B+"), ("(A ; B)+", "A ; (B ; A)* ; B"),
    ("(A & B)+", "A+ & B+"), ("A \\ (B | C)", "A \\ B \\ C"), ("A \\ (B ; C)", "A \\ (B ; C+)"),
    ("A \\ (B \\ C)", "(A \\ B) | (A & C)"), ("(A ; B)^-1", "B^-1 ; A^-1"),
    ("(A ; B)^-1", "A^-1 ; B^-1"), ("A \\ (S * T)", "[~S] ; A | A ; [~T]"),
    ("A \\ (S * T)", "[~S] ; A ; [~T]"), ("A", "(A & int) | (A & ext)"), ("A ; A", "A"),
    ("A \\ int", "A & ext"), ("A", "A \\ id"), ("A", "[M] ; A"), ("A", "[domain(A)] ; A"),
    ("[domain(A ; B)]", "[domain(A)]"), ("[range(A | B)]", "[range(A) | range(B)]"),
    ("A ; [S] ; B", "A ; B"), ("(A ; B) & loc", "(A & loc) ; (B & loc)"), ("A | B", "A"),
    ("(A ; B) & int", "A ; B"), ("[M] ; A \\ (W * R)", "[R] ; A | [M] ; A ; [~R]"),
    ("~(A ; B)", "~A ; B"), ("A ; B?", "A | A ; B"), ("A ; B*", "A ; B+"),
    ("let rec x = A | x ; B in x", "A ; B*"), ("let rec x = A | B ; x ; C in x", "B* ; A ; C*"),
    ("let rec x = A | x ; B ; x in x", "(A ; B)* ; A"), ("let rec x = A | x ; B ; x in x", "A+"),
    ("let rec x = A | y ; B and y = C | x ; x in x",
     "let rec y = C | x ; x and x = y ; B | A in x"),
    ("let rec x = A | y ; B and y = C | x ; x in x", "let rec x = A | y ; B and y = C | x in x"),
    ("let rec x = A | y ; B and y = C | x ; x in x",
     "let rec x = A | y ; B and y = C | x ; x in y"),
    ("let rec x = x | (A \\ (x ; B)) in x", "let rec x = x | ((A | C) \\ (x ; B)) in x"),
    ("let rec x = A \\ y and y = B | y ; x in x", "let rec y = B | y ; x and x = A \\ y in x"),
]  # fmt: skip
CHECKS = [
    ("acyclic A", "irreflexive A+"), ("acyclic A", "irreflexive A"), ("acyclic A", "acyclic A^-1"),
    ("acyclic A ; B", "acyclic B ; A"), ("irreflexive A ; B ; C", "irreflexive B ; C ; A"),
    ("irreflexive A ; B ; C", "irreflexive B ; A ; C"), ("empty A & B", "irreflexive A ; B^-1"),
    ("empty A & B", "irreflexive A ; B"), ("acyclic A | B", "acyclic A acyclic B"),
    ("acyclic A | B", "acyclic A acyclic B acyclic A+ ; B+"), ("empty A", "empty domain(A)"),
    ("acyclic A | rf | co | fr", "acyclic [M] ; A ; [M] | rfe | co | fr"),
    ("~empty A | B", "~empty A"), ("~acyclic A", "~irreflexive A"),
    ("with o from {A, B} acyclic o | rf", "acyclic A | rf"),
    ("with o from {A, B} acyclic o | C", "with o from {B, A} acyclic C | o"),
    ("with o from linearisations(R, A) acyclic o | po | rf", "acyclic ([R] ; A ; [R]) | po | rf"),
    ("with o from linearisations(R, A) acyclic o | B",
     "with o from linearisations(R, 0) acyclic o | B"),
    ("with o from linearisations(R, 0) with p from linearisations(R, 0) empty o & p",
     "with o from linearisations(R, 0) empty o"),
    ("flag ~empty A | B as f", "flag ~empty A as f flag ~empty B as f"),
    ("flag ~empty A as f", "flag ~empty A & B as f"),
    ("flag ~acyclic A as f", "flag ~empty A as f"),
    ("undefined_unless empty A", "undefined_unless empty A | B"),
]  # fmt: skip
CONTEXTS = ["X", "X", "X", "X | A", "A ; X", "X ; A", "X & A", "A \\ X", "X+", "[range(X)] ; A"]
AXIOMS = [
    "acyclic X & po | rfe | co | fr", "acyclic X", "irreflexive X ; fr", "empty X", "~empty X",
    "flag ~empty X as f",
]  # fmt: skip


def _filled(templates, parts):
    return [re.sub(r"\b[ABCSTX]\b", lambda x: f"({parts[x[0]]})", text) for text in templates]


def _parts(rng, seed):
    maker = random_inputs._Model(seed)
    parts = {name: maker.relation(rng.choice([0, 0, 0, 1, 1, 2])) for name in "ABC"}
    return parts | {name: maker.events(1) for name in "ST"}


def expressions(seed):
    rng = random.Random(seed)
    context, around = rng.choice(CONTEXTS), _parts(rng, -seed)
    sides = _filled(rng.choice(REWRITES), _parts(rng, seed))
    return [_filled([context], around | {"X": side})[0] for side in sides]


def models(seed):
    rng = random.Random(seed)
    if seed % 2:
        bodies = _filled(rng.choice(CHECKS), _parts(rng, seed))
    else:
        axiom = rng.choice(AXIOMS)
        bodies = [_filled([axiom], {"X": side})[0] for side in expressions(seed)]
    includes = rng.choice([("cos", "cos")] * 3 + [("coherence", "coherence"), ("cos", "cos-opt")])
    return [f'include "{name}.cat"\n{body}\n' for name, body in zip(includes, bodies, strict=True)]
