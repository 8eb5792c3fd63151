import subprocess
import tempfile
from pathlib import Path

from tests import herd7

with tempfile.TemporaryDirectory() as scratch:
    for language, model in herd7.RUNS:
        arguments = herd7.arguments(model, herd7.files(language, Path(scratch)))
        log = subprocess.run(["herd7", *arguments], stdout=subprocess.PIPE, text=True).stdout
        lines = [line for block in herd7.blocks(log).values() for line in block]
        herd7.record(language, model).write_text("\n".join([*lines, ""]))
