"""Small NIR kernels. %0 to %16 hold their numbers, %20 the global id, and %21 four times it."""

from pathlib import Path

import relmodel
from relmodel.tools.races.finder import Dispatch, find_races

KERNELS = Path(__file__).parents[2] / "shaders" / "kernels"


def nir(body, local_size=4):
    constants = "".join(f"32 %{i} = load_const ({i:#010x})\n" for i in range(17))
    return relmodel.text(
        f"shader: MESA_SHADER_COMPUTE\nworkgroup_size: {local_size}, 1, 1\nimpl main {{\n"
        f"block b0:\n{constants}32x3 %19 = @load_global_invocation_id\n"
        f"32 %20 = mov %19.x\n32 %21 = imul %20, %4 (0x4)\n{body}\n}}\n"
    )


def edited(name, *changes):
    text = (KERNELS / name).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return relmodel.text(text, name)


def barrier(execution="WORKGROUP", memory="WORKGROUP", semantics="ACQ|REL", modes="shared"):
    return (
        f"@barrier (execution_scope={execution}, memory_scope={memory}, "
        f"mem_semantics={semantics}, mem_modes={modes})\n"
    )


def pairs(kernel, invocations, **dispatch):
    races = find_races(kernel, Dispatch(invocations, **dispatch)).races
    return [(race.first.invocation[0], race.second.invocation[0]) for race in races]
