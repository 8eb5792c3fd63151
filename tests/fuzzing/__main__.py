"""Fuzz one parser: python -m tests.fuzzing TARGET FOLDER. See docs/architecture.md."""

import argparse
import os
import random
import resource
import signal
import time
import traceback
from contextlib import nullcontext, suppress
from hashlib import sha1
from pathlib import Path

from tests.fuzzing.mutation import Mutator, seeds

#: Past this, an input that eats memory gets a MemoryError, and spares the machine.
MEMORY = 4 * 2**30
#: A small compiled kernel fits.
LONGEST_INPUT = 16_384
#: The characters that --stretch adds. The first stays under the limit on an instruction.
STRETCHES = (3_500, 3_500, 30_000, 100_000)


class Hang(BaseException):
    """One input took too long."""


def hang(*_):
    raise Hang


def attempt(target, text, findings, patience):
    """Run one input. Keep the first that fails at each place, and go on."""
    from relmodel.base.errors import RelmodelError

    signal.setitimer(signal.ITIMER_VIRTUAL, patience)
    try:
        try:
            target.run(text.replace("\0", ""))  # files.read lets no NUL through
        except RelmodelError as error:
            str(error)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except (Exception, Hang) as error:
        ours = [x for x in traceback.extract_tb(error.__traceback__) if "/relmodel/" in x.filename]
        path = findings / f"{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].name}"
        if not path.exists():
            path.write_text(text, encoding="utf-8")
            print(path, repr(error)[:200], "".join(traceback.format_list(ours[-3:])), sep="\n")


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzzing")
    parser.add_argument("target", help="an unknown name lists them all")
    parser.add_argument("folder", type=Path, help="keeps the corpus and the findings")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--patience", type=float, default=2, help="CPU seconds that make a hang")
    parser.add_argument("--stretch", action="store_true", help="try long repetitions instead")
    args = parser.parse_args()
    os.environ.update(POLARS_MAX_THREADS="1", OPENBLAS_NUM_THREADS="1")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGVTALRM, hang)

    import atheris

    with nullcontext() if args.stretch else atheris.instrument_imports(include=["relmodel"]):
        from relmodel.base.errors import RelmodelError
        from tests.fuzzing.targets import TARGETS

        if not (target := TARGETS.get(args.target)):
            parser.error(f"the targets are {', '.join(TARGETS)}")
        home = args.folder.resolve() / args.target
        corpus, findings, scratch = (home / name for name in ("corpus", "findings", "scratch"))
        for folder in (corpus, findings, scratch):
            folder.mkdir(parents=True, exist_ok=True)
        os.chdir(scratch)
        # Most modules load when an input first needs them, and only those that load here guide us.
        for seed in seeds(target):
            with suppress(RelmodelError):
                target.run(seed)
    for seed in map(str.encode, seeds(target)):
        (corpus / sha1(seed).hexdigest()).write_bytes(seed)
    texts = [path.read_bytes().decode(errors="replace") for path in corpus.iterdir()]
    mutator = Mutator(target, texts)

    if args.stretch:
        chance, end = random.Random(), time.monotonic() + args.seconds
        while time.monotonic() < end:
            text = mutator.stretched(chance.choice(texts), chance, chance.choice(STRETCHES))
            attempt(target, text, findings, args.patience)
        return

    def mutate(data, size, seed):
        return mutator.mutated(data.decode(errors="replace"), random.Random(seed)).encode()[:size]

    def run(data):
        attempt(target, data.decode(errors="replace"), findings, args.patience)

    flags = [f"-max_total_time={args.seconds}", f"-max_len={LONGEST_INPUT}", "-rss_limit_mb=0"]
    atheris.Setup(["fuzz", str(corpus), *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


main()
