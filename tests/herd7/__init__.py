"""herd7's results for tests and models of our own, in each language that it reads.

With herd7 on PATH, `python -m tests.herd7` records them again.
"""

import re
from pathlib import Path

import relmodel
from tests import random_inputs

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

#: For each language, its models. herd7 cannot read our models of Arm.
MODELS = {
    "x86": ["cat/tso.cat", "cat/sc.cat"],
    "x86_64": ["cat/tso.cat"],
    "riscv": ["cat/rvwmo.cat", "tests/herd7/dependencies.cat"],
    "ppc": ["cat/power.cat", "tests/herd7/dependencies.cat"],
    "arm": ["cat/sc.cat", "tests/herd7/dependencies.cat"],
    "aarch64": ["cat/sc.cat", "tests/herd7/dependencies.cat"],
    "bpf": ["cat/ebpf.cat"],
    "c": ["cat/rc11.cat", "cat/sc.cat"],
    "lisa": ["cat/sc.cat"],
}
RUNS = [(language, model) for language, models in MODELS.items() for model in models]
_RANDOM = 60
_BLOCK = re.compile(r"^Test (\S+) .*?^Observation .*?$", re.MULTILINE | re.DOTALL)


def files(language, scratch):
    """Return the bundled tests of a language, and those that are written for it here."""
    texts = []
    if language == "riscv":
        texts = [random_inputs.litmus(seed, 6) for seed in range(_RANDOM)]
    if language == "x86_64":
        texts = [test.text for test in relmodel.generate("X86_64", 4)]
    for number, text in enumerate(texts):
        (scratch / f"{language}-{number}.litmus").write_text(text)
    written = scratch.glob(f"{language}-*.litmus")
    return sorted([*(ROOT / "litmus" / language).glob("*.litmus"), *written])


def arguments(model, paths):
    return ["-I", str(ROOT / "cat"), "-model", str(ROOT / model), *map(str, paths)]


def record(language, model):
    return HERE / f"{language}.{Path(model).stem}.log"


def blocks(log):
    """Return each test's lines, by its name. The condition may be spelt in several ways."""
    return {
        block[1]: [line for line in block[0].splitlines() if not line.startswith("Condition")]
        for block in _BLOCK.finditer(log)
    }
