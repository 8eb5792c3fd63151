"""Seeds from the project's own files, and changes to them that keep most tokens whole."""

import ast
import random
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOKEN = re.compile(r"\w+|[ \t]+|.", re.DOTALL)
NUMBERS = (
    *("0", "1", "2", "3", "-1", "8", "32", "64", "65", "256", "08", "0x", "1.5", "²", "٣"),
    *(str(2**bits) for bits in (16, 31, 32, 64, 128)),
    "999999999",
    "9" * 4400,
)
MARKS = (*"\n\t (){}[]<>,;:|=.*+-~!&%$@#\"'\\é\xa0\f", "(*", "*)", "/*", "//", "\n\n")


def strings(path):
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    return [x.value for x in nodes if isinstance(x, ast.Constant) and isinstance(x.value, str)]


def seeds(target):
    """Return the bundled files, the tests' strings and the manual's examples that suit."""
    paths = [*ROOT.glob("cat/*"), *ROOT.glob("litmus/**/*.*"), *ROOT.glob("tests/*/kernels/*")]
    texts = [path.read_text(encoding="utf-8") for path in paths]
    texts += [text for path in ROOT.glob("tests/**/*.py") for text in strings(path)]
    for page in ROOT.glob("docs/*.md"):
        texts += re.findall(r"^```\w*\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return sorted({text for text in texts if re.search(target.looks_like, text, re.MULTILINE)})


class Mutator:
    def __init__(self, target, texts):
        prefix = str(ROOT / "relmodel" / target.vocabulary)
        paths = (x for x in ROOT.glob("relmodel/**/*.py") if str(x).startswith(prefix))
        known = [text for path in paths for text in strings(path) if "\n" not in text]
        self.words = sorted({word for text in known for word in re.findall(r"[\w.]+", text)})
        self.tokens = sorted({token for text in texts for token in TOKEN.findall(text)})
        self.pieces = sorted({x for text in texts for x in re.split(r"[|;\n]", text)})

    def mutated(self, text, chance: random.Random):
        tokens = TOKEN.findall(text) or [""]
        for _ in range(chance.choice((1, 1, 1, 2, 3))):
            self._change(tokens, chance)
        return "".join(tokens)

    def _change(self, tokens, chance):
        solid = [i for i, token in enumerate(tokens) if not token.isspace()] or [0]
        at, other = chance.choice(solid), chance.choice(solid)
        length = chance.choice((1, 1, 2, 3, 5, 9))
        match chance.randrange(9):
            case 0:
                tokens[at : at + length] = [""]
            case 1:
                tokens[at:at] = tokens[other : other + length]
            case 2:
                tokens[at] = tokens[other]
            case 3:
                tokens[at] = chance.choice(self.words)
            case 4:
                tokens[at] = chance.choice(self.tokens)
            case 5:
                tokens.insert(at + chance.randrange(2), chance.choice(MARKS))
            case 6:
                at = chance.choice([i for i in solid if tokens[i][-1:].isdigit()] or solid)
                tokens[at] = tokens[at].rstrip("0123456789") + chance.choice(NUMBERS)
            case _:
                ends = [i for i, token in enumerate(tokens) if token in "|;\n"] or [0]
                first = chance.randrange(len(ends))
                last = min(first + chance.randrange(2), len(ends) - 1)
                tokens[ends[first] + 1 : ends[last]] = [chance.choice(self.pieces)]

    def stretched(self, text, chance: random.Random, size):
        """Repeat a few tokens, which shows up backtracking, recursion and quadratic work."""
        tokens = TOKEN.findall(self.mutated(text, chance) if chance.randrange(2) else text) or [""]
        at = chance.randrange(len(tokens))
        piece = "".join(tokens[at : at + chance.choice((1, 1, 2, 2, 3, 4, 6, 12))])
        piece = piece if piece and chance.randrange(4) else chance.choice(MARKS)
        tokens.insert(at, piece * (size // len(piece)) + chance.choice(("", "", "?")))
        return "".join(tokens)
