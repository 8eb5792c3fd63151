"""Tests of any size, with results known in closed form."""

import random
from collections import deque
from itertools import zip_longest
from math import comb, factorial


def columns(header, init, threads, condition):
    rows = zip_longest(*([f"P{i}", *code] for i, code in enumerate(threads)), fillvalue="")
    return "\n".join(
        [header, f"{{ {init} }}", *(" | ".join(x) + " ;" for x in rows), condition, ""]
    )


def store_ring(n):
    """Store buffering around n x86 threads. TSO has 2**n states, and SC one fewer."""
    threads = [[f"MOV [v{i}],$1", f"MOV EAX,[v{(i + 1) % n}]"] for i in range(n)]
    all_zero = " /\\ ".join(f"{i}:EAX=0" for i in range(n))
    return columns(f"X86 ring-{n}", "", threads, f"exists ({all_zero})")


def writers(n):
    """n RISC-V harts write one location, and another reads it twice."""
    init = " ".join(f"{i}:a0=v; {i}:a1={i + 1};" for i in range(n + 1))
    threads = [["sw a1,0(a0)"]] * n + [["lw a2,0(a0)", "lw a3,0(a0)"]]
    return columns(f"RISCV writers-{n}", init, threads, f"exists ({n}:a2=1 /\\ {n}:a3=0)")


def writers_executions(n):
    return factorial(n) * comb(n + 2, 2)


def counter(n):
    """n RISC-V harts each add 1 atomically: n! executions out of n! * n**n candidates."""
    init = " ".join(f"{i}:a0=v; {i}:a1=1;" for i in range(n))
    return columns(f"RISCV counter-{n}", init, [["amoadd.w a2,a1,(a0)"]] * n, f"forall (v={n})")


def polling(n):
    """A hart counts how many of n loads see a flag: 2**n paths, n + 1 executions."""
    reader = []
    for i in range(n):
        reader += ["lw a2,0(a0)", f"beqz a2,skip{i}", "addi a3,a3,1", f"skip{i}:"]
    threads = [["li a1,1", "sw a1,0(a0)"], reader]
    return columns(f"RISCV polling-{n}", "0:a0=v; 1:a0=v;", threads, f"exists (1:a3={n})")


def padded(n):
    """x86 message passing with n private stores in each thread."""
    writer = ["MOV [data],$1", *(f"MOV [a{i}],$1" for i in range(n)), "MOV [flag],$1"]
    reader = ["MOV EAX,[flag]", *(f"MOV [b{i}],$1" for i in range(n)), "MOV EBX,[data]"]
    return columns(f"X86 padded-{n}", "", [writer, reader], "exists (1:EAX=1 /\\ 1:EBX=0)")


def buffered_run(events, threads=4, locations=16, values=None, seed=0):
    """A recorded run that TSO allows. It ends in store buffering on x and y, which SC forbids."""
    rng, memory, lines = random.Random(seed), {}, ["thread,kind,location,value"]
    buffers = [deque() for _ in range(threads)]
    while len(lines) <= events - 4:
        thread, place = rng.randrange(threads), f"0x{8 * rng.randrange(locations):x}"
        buffer, action = buffers[thread], rng.choice(["load", "store", "drain"])
        if action == "load":
            seen = [memory.get(place, 0), *(value for at, value in buffer if at == place)]
            lines.append(f"{thread},load,{place},{seen[-1]}")
        elif action == "store":
            buffer.append((place, rng.randrange(values) if values else len(lines)))
            lines.append(f"{thread},store,{place},{buffer[-1][1]}")
        else:
            memory.update(buffer.popleft() for _ in range(min(2, len(buffer))))
    return "\n".join([*lines, "0,store,x,1", "1,store,y,1", "0,load,y,0", "1,load,x,0\n"])


def adders(n):
    """A counter to which each thread adds a number of its own, so that no two are twins."""
    threads = [f"P{i}(atomic_int *x) {{ atomic_fetch_add(x, {i + 1}); }}" for i in range(n)]
    return "\n".join([f"C adders-{n}", "{}", *threads, f"forall (x={n * (n + 1) // 2})"])
