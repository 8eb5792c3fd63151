"""GCN litmus tests from the short notation of docs/amdgpu.md, and other shared test helpers."""

import re
import shutil

import pytest

from relmodel import text
from relmodel.tools.amdgpu.llc import find_llc

#: The version that the expectations about llc's output were taken from, if it is there.
LLC = shutil.which("llc-19") or find_llc()
needs_llc = pytest.mark.skipif(not LLC, reason="needs LLVM's llc")

_FIXED = {"vm": "s_waitcnt vmcnt(0)", "lg": "s_waitcnt lgkmcnt(0)", "inv": "buffer_wbinvl1_vol"}
_POINTERS = {"x": 0, "y": 2, "z": 4}


def _instruction(word, result):
    """Return the instruction, and its pointer and result registers."""
    kind, first = word[0], _POINTERS[word[1].lower()]
    if word[1].isupper():
        code = f"ds_write_b32 v{first}, v6" if kind == "W" else f"ds_read_b32 v{result}, v{first}"
    elif kind == "K":
        return f"s_load_dword s{result}, s[{first}:{first + 1}], 0", f"s{first}", f"s{result}"
    else:
        pair = f"v[{first}:{first + 1}]"
        code = {
            "W": f"global_store_dword {pair}, v6, off",
            "R": f"global_load_dword v{result}, {pair}, off",
            "G": f"global_load_dword v{result}, {pair}, off glc",
            "X": f"global_atomic_add v{result}, {pair}, v6, off glc",
        }[kind]
    return code, f"v{first}", None if kind == "W" else f"v{result}"


def litmus(code, values, name="test"):
    """`values` has a digit for each read, in order."""
    columns, initial, results = [], [], []
    for unit, waves in enumerate(code.split("||")):
        for wave in waves.split("/"):
            thread, column, entries = len(columns), [], {}
            first_result = len(results)
            for word in wave.split():
                if word in _FIXED:
                    column.append(_FIXED[word])
                    continue
                line, pointer, result = _instruction(word, 10 + len(results) - first_result)
                column.append(line)
                entries[pointer] = word[1]
                entries |= {"v6": 1} if word[0] in "WX" else {}
                results += [f"{thread}:{result}"] * bool(result)
            columns.append([f"P{thread}@cu{unit}", *column])
            initial.append(" ".join(f"{thread}:{r}={x};" for r, x in sorted(entries.items())))
    lds = ",".join(sorted(set(re.findall(r"(?<=[WR])[XYZ]", code))))
    condition = " /\\ ".join(f"{r}={x}" for r, x in zip(results, values, strict=True))
    head = f"GCN {name}\n" + f"LDS={lds}\n" * bool(lds)
    return (
        head
        + "{\n"
        + "".join(f" {x}\n" for x in initial)
        + "}\n"
        + rows(columns)
        + (f"exists ({condition})\n")
    )


def rows(columns):
    height = max(map(len, columns))
    cells = [[x.ljust(max(map(len, c))) for x in [*c, *[""] * (height - len(c))]] for c in columns]
    return "".join(f" {' | '.join(row)} ;\n" for row in zip(*cells, strict=True))


def gcn(initial, condition, *threads, info=""):
    """Each thread is its heading and instructions, separated by semicolons."""
    columns = [[x.strip() for x in thread.split(";")] for thread in threads]
    return text(f"GCN t\n{info}\n{{ {initial} }}\n{rows(columns)}{condition}\n", "t.litmus")


def module(comments, *kernels, variables="", arguments="G %x, G %y, G %r0, G %r1"):
    """A kernel's instructions are separated by semicolons.

    G and L stand for the types of global and LDS pointers, and <agent> for a syncscope.
    """
    lines = [f"; {x}" for x in comments.split("\n")] + [variables]
    for i, kernel in enumerate(kernels):
        lines.append(f"define amdgpu_kernel void @P{i}({arguments}) {{")
        for line in (x.strip() for x in kernel.split(";")):
            lines.append(f"  {line}" + ", align 4" * (" atomic " in line))
        lines += ["  ret void", "}"]
    whole = re.sub(r"\bG\b", "ptr addrspace(1)", "\n".join(lines) + "\n")
    whole = re.sub(r"\bL\b", "ptr addrspace(3)", whole)
    return text(re.sub(r"<([\w-]+)>", r'syncscope("\1")', whole), "t.ll")
