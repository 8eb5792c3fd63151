"""C's types: fixed cases, and random programs against gcc."""

import random
import shutil
import subprocess

import pytest

from relmodel.base.errors import InputError, UnsupportedError
from relmodel.engine.outcome import Failure
from relmodel.running import api, loading

MACROS = """
xchg(X,V) __xchg{mb}(X,V)
cmpxchg(X,O,N) __cmpxchg{mb}(X,O,N)
add_return(V,X) __atomic_op_return{mb}(X,+,V)
add_unless(X,V,U) __atomic_add_unless{mb}(X,V,U)
"""


def check(parameters, code, final, init=""):
    text = f"C t\n{{ {init} }}\nP0({parameters}) {{ {code} }}\n{final}"
    model = loading.load_model(loading.text('include "sc.cat"'), variants=["lkmmv2"])
    ((result,),) = api.check_all([loading.text(text)], [model], macros=loading.text(MACROS))
    if isinstance(result, Failure):
        raise result.error
    return result


@pytest.mark.parametrize(
    ("init", "parameter", "code", "r", "x"),
    [
        ("", "atomic_uint *x", "unsigned u = atomic_load(x); r = u - 1 > 5;", 1, 0),
        ("", "atomic_uchar *x", "atomic_fetch_sub(x, 1); r = atomic_fetch_add(x, 2);", 255, 1),
        ("", "atomic_uint *x", "r = atomic_fetch_max(x, -1);", 0, 2**32 - 1),
        ("", "atomic_bool *x", "atomic_store(x, 256); r = *x + *x;", 2, 1),
        ("", "_Atomic(long long) *x", "*x = 1LL << 40; r = *x >> 39;", 2, 2**40),
        ("", "atomic_size_t *x", "r = --*x > 0;", 1, 2**64 - 1),
        ("x=-1;", "u16 *x", "r = *x;", 65535, 65535),
        ("x=0xffffffffU;", "int *x", "r = *x < 0;", 1, -1),
        ("x=true; 0:r=255;", "bool *x", "s8 r; r++;", 0, 1),
        ("u8 0:r; x=(u8)300;", "int *x", "r = 257;", 1, 44),
        ("x=2147483647;", "atomic_t *x", "r = add_return(1, x) < 0;", 1, -(2**31)),
        ("x=2147483647;", "atomic64_t *x", "r = add_return(1, x);", 2**31, 2**31),
        ("x=4294967296;", "atomic_long_t *x", "r = add_unless(x, 1, 0);", 1, 2**32 + 1),
        ("x=255;", "u8 *x", "r = cmpxchg(x, -1, 256);", 255, 0),
        ("", "s8 *x", "xchg(x, 200); r = xchg(x, 1);", -56, 1),
        ("x=1;", "u64 *x", "*x <<= 32; r = 0; SCAS(x, &r, 1);", 2**32, 2**32),
        ("x=-1;", "int *x", "r = *(unsigned *)x / 2;", 2**31 - 1, -1),
        ("", "u64 *x", "r = 0; r = 5000000000; *x = r;", 5 * 10**9, 5 * 10**9),
        ("", "u32 *x", "p = x; r = *p - 1 > 5;", 1, 0),
        ("", "int *x", "u8 r, *p = &r; *p = -2;", 254, 0),
        ("", "int *x", "int u8 = 2; s8 = (u8) + 1; r = (s8) * u8;", 6, 0),
        ("", "int *x", "if (*x) { u8 r = 1; } else { int r = -1; }", -1, 0),
        ("", "long unsigned int const volatile *restrict x", "r = *x - 1 > 0;", 1, 0),
    ],
)
def test_declared_types_count(init, parameter, code, r, x):
    assert list(check(parameter, code, "locations [0:r; x]", init).states) == [(r, x)]


@pytest.mark.parametrize(
    ("code", "condition", "holds"),
    [
        ("unsigned r = -1;", "0:r=-1 /\\ 0:r=4294967295U /\\ 0:r>0", True),
        ("unsigned char r = 256;", "0:r=256", False),
        ("unsigned char r = 255;", "0:r<256", True),
        ("signed char r = 200;", "0:r=200", False),
        ("int r = 0;", "0:r=4294967296", False),
        ("long r = 1L << 32;", "0:r=0", False),
        ("bool r = 2;", "0:r=true", True),
    ],
)
def test_a_condition_compares_as_c_does(code, condition, holds):
    assert check("", code, f"exists ({condition})").observation == ("Always" if holds else "Never")


def test_a_shift_past_the_width_decides_no_branch():
    with pytest.raises(InputError, match="shift"):
        check("int *x", "if (1 << *x) *x = 1;", "", "x=32;")


def test_threads_may_not_give_a_variable_two_sizes():
    with pytest.raises(UnsupportedError, match="mixed-size"):
        check("u8 *x", "} P1(int *x) {", "")


def test_opencl_has_the_same_types():
    text = """OpenCL t {} P0@wg 0, dev 0 (global atomic_uint *x, global ulong *y) {
        atomic_fetch_sub(x, 1); uchar r = atomic_load(x); *y = -1; } locations [0:r; x; y]"""
    assert list(api.check(loading.text(text)).states) == [(255, 2**32 - 1, 2**64 - 1)]


@pytest.mark.parametrize(
    "parameter",
    [
        "atomic_int v[]",
        "int v[2]",
        "const int v [ 1 + 1 ]",
        "int v[static 2]",
        "int v[const restrict]",
        "int v[*]",
        "_Atomic(int) v[]",
    ],
)
def test_a_parameter_may_be_an_array(parameter):
    outcome = check(parameter, "r = v[1];", "locations [0:r]", "int v[2] = {3, 4};")
    assert list(outcome.states) == [(4,)]


def test_an_array_of_pointers_to_elements():
    init = "u8 a[2] = {1, 2}; int b[2] = {3, 4}; int *v[1] = {0}; p = &b[1];"
    outcome = check("int *v[], int **p", "v[0] = *p; r = *v[0];", "locations [0:r]", init)
    assert list(outcome.states) == [(4,)]


@pytest.mark.parametrize(
    ("parameter", "error", "message"),
    [
        ("int v[2][2]", UnsupportedError, "arrays of arrays"),
        ("float *v", UnsupportedError, "the type 'float'"),
        ("int v", InputError, "expected a pointer"),
        ("int v[", InputError, "expected ']'"),
    ],
)
def test_bad_parameters(parameter, error, message):
    with pytest.raises(error, match=message) as caught:
        check(parameter, "", "")
    assert caught.value.span.line == 3


TYPES = (
    "_Bool", "signed char", "unsigned char", "short", "unsigned short int", "int", "unsigned",
    "long", "long unsigned", "long long", "uint8_t", "int16_t", "uint32_t", "uint64_t", "size_t",
)  # fmt: skip
OPERATORS = ("+", "-", "*", "&", "|", "^", "<", "<=", ">", ">=", "==", "!=")
LOCALS, SHARED = ("a", "b", "c"), ("x", "y")


def numeral(rng):
    value = max(0, (1 << rng.choice((0, 2, 7, 8, 15, 16, 31, 32, 62))) + rng.randint(-2, 1))
    return rng.choice((str, hex))(value) + rng.choice(("", "", "", "u", "L", "UL", "ll", "llu"))


def expression(rng, depth):
    """Return an expression whose value is defined, given that signed overflow wraps."""
    if not depth:
        return rng.choice((numeral(rng), rng.choice(LOCALS), f"(*{rng.choice(SHARED)})"))
    a, b = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    forms = (
        *[f"{a} {rng.choice(OPERATORS)} {b}"] * 4,
        f"{a} {rng.choice('/%')} ({b} & 62 | 1)",
        f"{a} {rng.choice('/%')} -7",
        f"{a} {rng.choice(('<<', '>>'))} ({b} & 31)",
        f"{rng.choice('-+~!')} {a}",
        f"({rng.choice(TYPES)}) {a}",
        f"{rng.choice(LOCALS)} & 1 ? {a} : {b}",
    )
    return f"({rng.choice(forms)})"


def program(rng):
    """Return the types of the shared variables, their initial values, and code."""
    types = {name: rng.choice(TYPES[1:]) for name in SHARED}
    lines = [f"{rng.choice(TYPES)} {name} = {rng.choice('+-')}{numeral(rng)};" for name in LOCALS]
    for _ in range(3):
        local, shared, value = rng.choice(LOCALS), rng.choice(SHARED), expression(rng, 2)
        update = rng.choice(("fetch_add", "fetch_sub", "fetch_xor", "exchange"))
        forms = (
            f"{local} {rng.choice(('', '+', '-', '*', '^'))}= {value};",
            f"*{shared} {rng.choice(('', '+', '|'))}= {value};",
            f"{local} = atomic_{update}({shared}, {value.replace('*x', 'a').replace('*y', 'b')});",
            f"{local} >>= 3; (*{shared})--;",
        )
        lines.append(rng.choice(forms))
    return types, {name: rng.randint(-128, 127) for name in SHARED}, " ".join(lines)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_random_programs_agree_with_gcc(tmp_path):
    rng = random.Random(1)
    programs = [program(rng) for _ in range(150)]
    blocks = [
        "{"
        + "".join(f"_Atomic {types[x]} {x}0 = {values[x]}, *{x} = &{x}0;" for x in SHARED)
        + f'{code} SHOW(a) SHOW(b) SHOW(c) SHOW(x0) SHOW(y0) puts(""); }}'
        for types, values, code in programs
    ]
    (tmp_path / "t.c").write_text(
        "".join(f"#include <{name}.h>\n" for name in ("stdatomic", "stdint", "stdio"))
        + '#define SHOW(v) printf(v < 0 ? "%lld " : "%llu ", (long long)v);\n'
        + "int main(void) {\n" + "\n".join(blocks) + "}\n"
    )  # fmt: skip
    subprocess.run(["gcc", "-w", "-fwrapv", "t.c", "-o", "t"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "t"], capture_output=True, text=True, check=True).stdout
    for (types, values, code), line in zip(programs, printed.splitlines(), strict=True):
        parameters = ", ".join(f"{types[x]} *{x}" for x in SHARED)
        init = "".join(f"{x}={values[x]};" for x in SHARED)
        outcome = check(parameters, code, "locations [0:a; 0:b; 0:c; x; y]", init)
        assert list(outcome.states) == [tuple(map(int, line.split()))], (parameters, init, code)
