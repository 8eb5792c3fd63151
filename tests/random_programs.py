"""Random programs with branches, loops, loaded addresses and identical threads, from a seed.

None can fault, whatever the model: `p` holds addresses alone, and an index is one bit.
"""

import random
from itertools import count, zip_longest


class _Thread:
    """A thread's code, with about `accesses` accesses. A language fills in the statements."""

    def __init__(self, rng, accesses, places):
        self.rng, self.left, self.places = rng, accesses, places
        self.registers, self._labels = [], count()
        self.lines = []
        while self.left > 0:
            self.lines += self.statement(0)

    def statement(self, depth):
        rng, kinds = self.rng, [self.access] * 4
        if depth < 2 and self.registers:
            kinds += [self.branch] * 5
        if depth < 2:
            kinds += [self.loop] * 2
        kind = rng.choice(kinds)
        fence = [self.fence()] if self.lines and rng.random() < 0.2 else []
        return fence + (kind() if kind == self.access else kind(depth + 1))

    def block(self, depth):
        lines = self.statement(depth)
        return lines + self.block(depth) if self.left > 0 and self.rng.random() < 0.4 else lines

    def access(self):
        self.left -= 1
        return self.rng.choice([self.load] * 3 + [self.store] * 3 + [self.update] * 2)()

    def place(self):
        """The array is there to be indexed by what the thread has loaded."""
        return "a" if "a" in self.places and self.earlier(0.7) else self.rng.choice(self.places)

    def constant(self):
        return self.rng.choice([1, 1, 2])

    def earlier(self, chance=1):
        """Return a register that may hold a loaded value, or None."""
        if self.registers and self.rng.random() < chance:
            return self.rng.choice(self.registers[-2:])
        return None

    def result(self):
        if not self.earlier(0.15):
            self.registers.append(f"{self.prefix}{len(self.registers)}")
        return self.registers[-1]

    def label(self):
        return f"LC{next(self._labels)}"


class _C(_Thread):
    prefix = "r"

    def order(self, *orders):
        return "memory_order_" + self.rng.choice(["relaxed", "relaxed", "seq_cst", *orders])

    def any_order(self):
        return self.order("consume", "acquire", "release", "acq_rel")

    def address(self):
        place = self.place()
        if place == "a":
            index = self.earlier(0.9)
            return f"&a[{index} & 1]" if index else f"&a[{self.rng.randrange(2)}]"
        if place == "p":
            return f"(atomic_int *)atomic_load_explicit(p, {self.order('consume', 'acquire')})"
        return place

    def value(self):
        if source := self.earlier(0.4):
            return self.rng.choice([source, f"{source} + 1", f"{source} == 0"])
        return self.constant()

    def condition(self):
        test = f"{self.earlier()} {self.rng.choice(['==', '!=', '>'])} {self.rng.randrange(2)}"
        if self.rng.random() < 0.2:
            return f"{test} {self.rng.choice(['&&', '||'])} {self.earlier()} < 2"
        return test

    def loaded(self):
        if self.rng.random() < 0.2:
            return f"*{self.address()}"
        return f"atomic_load_explicit({self.address()}, {self.order('consume', 'acquire')})"

    def exchanged(self):
        name = self.rng.choice(["fetch_add", "fetch_add", "exchange", "exchange", "fetch_or"])
        return f"atomic_{name}_explicit({self.address()}, {self.value()}, {self.any_order()})"

    def swapped(self):
        strength = self.rng.choice(["strong", "strong", "weak"])
        address, value = self.address(), self.value()
        arguments = f"{address}, &{self.result()}, {value}, {self.any_order()}"
        return f"atomic_compare_exchange_{strength}_explicit({arguments}, {self.order('acquire')})"

    def fence(self):
        return f"atomic_thread_fence({self.any_order()});"

    def load(self):
        loaded = self.loaded()
        return [f"{self.result()} = {loaded};"]

    def store(self):
        if "p" in self.places and self.rng.random() < 0.4:
            return [f"atomic_store_explicit(p, y, {self.order('release')});"]
        if self.rng.random() < 0.2:
            return [f"*{self.address()} = {self.value()};"]
        arguments = f"{self.address()}, {self.value()}, {self.order('release')}"
        return [f"atomic_store_explicit({arguments});"]

    def update(self):
        if self.rng.random() < 0.6:
            exchanged = self.exchanged()
            return [f"{self.result()} = {exchanged};"]
        if self.left > 0 and self.rng.random() < 0.5:
            return [f"if ({self.swapped()}) {{", *self.indented(1), "}"]
        return [f"{self.swapped()};"]

    def indented(self, depth):
        if self.registers and self.rng.random() < 0.15:
            return [f"  {self.earlier()} = {self.value()};"]
        return [f"  {line}" for line in self.block(depth)]

    def branch(self, depth):
        lines = [f"if ({self.condition()}) {{", *self.indented(depth)]
        if self.rng.random() < 0.4:
            lines += ["} else {", *self.indented(depth)]
        return [*lines, "}"]

    def loop(self, depth):
        kind = self.rng.randrange(6)
        if kind == 0:
            i = f"i{depth}"
            return [f"for (int {i} = 0; {i} < 2; {i}++) {{", *self.indented(depth), "}"]
        if kind == 1 and self.registers:
            return [f"while ({self.condition()}) {{", *self.indented(depth), "}"]
        self.left -= 1
        if kind == 2:
            return [f"while (!{self.swapped()}) {{}}"]
        if kind == 3:
            return [f"while ({self.exchanged()} == 1) {{}}"]
        if kind == 4:
            return ["while (1) {", *self.load(), f"if ({self.condition()}) break;", "}"]
        return [f"while ({self.loaded()} == 0) {{}}"]


class _Assembly(_Thread):
    def branch(self, depth):
        skip, end = self.label(), self.label()
        lines = [self.jump_if(self.earlier(), skip), *self.block(depth)]
        if self.rng.random() < 0.3:
            return [*lines, f"{self.goto} {end}", f"{skip}:", *self.block(depth), f"{end}:"]
        return [*lines, f"{skip}:"]

    def loop(self, depth):
        top = self.label()
        body = self.block(depth) if self.rng.random() < 0.3 else []
        self.left -= 1
        body += self.rng.choice([self.load, self.update])()
        return [f"{top}:", *body, self.jump_if(self.registers[-1], top)]


class _RiscV(_Assembly):
    """x1, x2, x3 and x7 hold the addresses of x, y, p and a, and x8 holds 1."""

    prefix, goto = "x1", "j"

    def address(self):
        """Return the code that computes an address, and its register."""
        place, source = self.place(), self.earlier(0.9)
        if place == "p":
            return ["ld x5,0(x3)"], "x5"
        if place == "a" and source:
            return [f"andi x5,{source},1", "slli x5,x5,2", "add x5,x5,x7"], "x5"
        base = {"x": "x1", "y": "x2", "a": "x7"}[place]
        if source and self.rng.random() < 0.2:
            return [f"xor x5,{source},{source}", f"add x5,x5,{base}"], "x5"
        return [], base

    def value(self):
        if source := self.earlier(0.4):
            return f"addi x4,{source},{self.rng.randrange(2)}"
        return f"li x4,{self.constant()}"

    def suffix(self, *suffixes):
        return self.rng.choice(["", "", *suffixes])

    def jump_if(self, register, label):
        name = self.rng.choice(["beq", "bne", "beq", "bne", "blt"])
        return f"{name} {register},{self.rng.choice(['x0', 'x8'])},{label}"

    def fence(self):
        return self.rng.choice(["fence rw,rw", "fence w,w", "fence r,rw", "fence.tso"])

    def load(self):
        code, address = self.address()
        return [*code, f"lw{self.suffix('.aq')} {self.result()},0({address})"]

    def store(self):
        if "p" in self.places and self.rng.random() < 0.4:
            return [f"sd{self.suffix('.rl')} x2,0(x3)"]
        code, address = self.address()
        return [*code, self.value(), f"sw{self.suffix('.rl')} x4,0({address})"]

    def update(self):
        code, address = self.address()
        if self.rng.random() < 0.5:
            name = self.rng.choice(["amoswap.w", "amoadd.w", "amoor.w"])
            name += self.suffix(".aq", ".rl", ".aq.rl")
            return [*code, self.value(), f"{name} {self.result()},x4,({address})"]
        code += [f"lr.w{self.suffix('.aq')} {self.result()},({address})", self.value()]
        return [*code, f"sc.w{self.suffix('.rl')} {self.result()},x4,({address})"]


class _Ptx(_Assembly):
    prefix, goto = "r", "goto"

    def scoped(self, *semantics):
        return f"{self.rng.choice(semantics)}.{self.rng.choice(['cta', 'gpu'])}"

    def strength(self, ordering):
        return "weak" if self.rng.random() < 0.3 else self.scoped("relaxed", ordering)

    def value(self):
        return self.earlier(0.3) or self.constant()

    def jump_if(self, register, label):
        return f"{self.rng.choice(['beq', 'bne'])} {register}, {self.rng.randrange(2)}, {label}"

    def fence(self):
        return f"fence.{self.scoped('sc', 'acq_rel')}"

    def load(self):
        return [f"ld.{self.strength('acquire')} {self.result()}, {self.place()}"]

    def store(self):
        return [f"st.{self.strength('release')} {self.place()}, {self.value()}"]

    def update(self):
        name = self.rng.choice(["add", "exch", "cas"])
        operands = f"0, {self.value()}" if name == "cas" else self.value()
        mnemonic = f"atom.{self.scoped('relaxed', 'acquire', 'release', 'acq_rel')}.{name}"
        return [f"{mnemonic} {self.result()}, {self.place()}, {operands}"]


def _threads(rng, language, places):
    """Each letter of a shape is a thread, and equal letters are identical threads."""
    shape = rng.choice(["AB", "AB", "AB", "ABC", "AA", "AA", "AAA", "AAB", "ABA", "BAA"])
    sizes = [2, 2, 3] if len(shape) == 2 else [1, 1, 2]
    made = {letter: language(rng, rng.choice(sizes), places) for letter in sorted(set(shape))}
    return [made[letter] for letter in shape]


def _final(rng, threads, memory, register_name="{}:{}", equals="="):
    """Return a filter and a condition, which may or may not tell identical threads apart."""

    def atom():
        thread, value = rng.choice(threads), rng.choice([0, 0, 1, 1, 2])
        if not thread.registers or rng.random() < 0.3:
            return f"{rng.choice(memory)}{equals}{value}"
        register = rng.choice(thread.registers)
        twins = [t for t, other in enumerate(threads) if other is thread]
        named = twins if rng.random() < 0.6 else rng.sample(twins, 1)
        return joined([f"{register_name.format(t, register)}{equals}{value}" for t in named])

    def joined(parts):
        return "(" + rng.choice([" /\\ ", " /\\ ", " \\/ "]).join(parts) + ")"

    lines = [f"filter (~({atom()}))"] if rng.random() < 0.25 else []
    quantifier = rng.choice(["exists", "exists", "~exists", "forall"])
    return [*lines, f"{quantifier} {joined([atom() for _ in range(rng.randrange(1, 4))])}"]


def _locations(rng, threads, memory):
    """Most tests show everything."""
    places = [f"{t}:{x}" for t, thread in enumerate(threads) for x in thread.registers]
    return [f"locations [{'; '.join(places + memory)};]"] if rng.random() < 0.7 else []


def _columns(titles, threads):
    columns = ([title, *thread.lines] for title, thread in zip(titles, threads, strict=True))
    return [" | ".join(row) + " ;" for row in zip_longest(*columns, fillvalue="")]


def _places(rng):
    """Return the variables to access, and the locations to ask about."""
    places = rng.choice(["x", "xy", "xy", "xa", "xa", "xa", "xyp", "yp"])
    return places, ["x", "a[0]", "a[1]"] if "a" in places else ["x", "y"]


def c(seed):
    rng = random.Random(seed)
    places, memory = _places(rng)
    threads = _threads(rng, _C, places)
    lines = [f"C random-{seed}", f"{{ x = {rng.choice([0, 0, 1])}; y = 0;"]
    lines += ["  int a[2] = {0, 1};"] * ("a" in places) + ["  int *p = &x;"] * ("p" in places)
    lines.append("}")
    parameters = "atomic_int *x, atomic_int *y"
    parameters += ", atomic_int *a" * ("a" in places) + ", atomic_int **p" * ("p" in places)
    for t, thread in enumerate(threads):
        body = [f"int {register} = 0;" for register in thread.registers] + thread.lines
        lines += [f"P{t}({parameters}) {{", *(f"  {line}" for line in body), "}"]
    return "\n".join(lines + _locations(rng, threads, memory) + _final(rng, threads, memory))


def riscv(seed):
    rng = random.Random(seed)
    places, memory = _places(rng)
    threads = _threads(rng, _RiscV, places)
    lines = [f"RISCV random-{seed}", f"{{ x={rng.choice([0, 0, 1])}; y=0;"]
    lines += ["int a[2]={0,1};"] * ("a" in places) + ["int *p=&x;"] * ("p" in places)
    for t in range(len(threads)):
        # Threads with the same code differ if their registers do.
        first, second = rng.choice(["xy", "xy", "xy", "xy", "yx"])
        own = f"{t}:x1={first}; {t}:x2={second}; {t}:x8=1;"
        lines.append(own + f" {t}:x3=p;" * ("p" in places) + f" {t}:x7=a;" * ("a" in places))
    lines += ["}", *_columns([f"P{t}" for t in range(len(threads))], threads)]
    return "\n".join(lines + _locations(rng, threads, memory) + _final(rng, threads, memory))


def ptx(seed):
    rng = random.Random(seed)
    threads = _threads(rng, _Ptx, "xy")
    titles = [f"P{t}@cta {rng.randrange(2)}, gpu 0" for t in range(len(threads))]
    lines = [f"PTX random-{seed}", "{ x=0; y=0; }", *_columns(titles, threads)]
    lines += _locations(rng, threads, ["x", "y"])
    return "\n".join(lines + _final(rng, threads, ["x", "y"], "P{}:{}", " == "))
