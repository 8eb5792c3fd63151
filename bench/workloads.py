"""What is timed. Commands run in a folder that has `cat/`, `litmus/` and the inputs they name."""

from typing import NamedTuple

GENMC = "genmc -rc11 -disable-estimation"
KERNEL = "litmus/kernels/last_block"


class Workload(NamedTuple):
    name: str
    #: The arguments of `relmodel`.
    command: str
    #: The same job for another tool, which is timed if it is on PATH.
    peer: str = ""
    #: The same job through the API, run after `import relmodel`.
    python: str = ""
    cores: int = 1


def _litmus(name, tests, peer="herd7"):
    """Both tools use their default models, which agree on these tests."""
    python = f"relmodel.check_many('{tests}').frame()"
    return Workload(name, f"run {tests}", peer and f"{peer} {tests}", python)


def _against_genmc(name, stem):
    return _litmus(name, f"{stem}.litmus")._replace(peer=f"{GENMC} {stem}.c")


TABLES = {
    "Batches": [
        _litmus("x86, 814 tests", "x86"),
        _litmus("RISC-V, 1,183 tests", "riscv"),
        _litmus("Power, 403 tests", "power"),
        _litmus("Arm, 283 tests", "arm"),
        _litmus("AArch64, 508 tests", "aarch64"),
        _litmus("C, 1,025 tests", "c"),
        _litmus("PTX, 2,140 tests", "ptx", peer=""),
        _litmus("RISC-V, 2,000 random tests", "random"),
        Workload("RISC-V, 20,000 random tests", "run more-random"),
        Workload("The same on two cores", "run -j2 more-random", cores=2),
    ],
    "Large tests": [
        _litmus("Store buffering around 12 x86 threads", "states.litmus"),
        _litmus("6 RISC-V writers and a reader", "executions.litmus"),
        _litmus("Two x86 threads of 250 stores", "long.litmus"),
        _litmus("Two x86 threads of 2,000 stores", "longer.litmus", peer=""),
        _litmus("16 branches on loads", "branches.litmus", peer=""),
        _against_genmc("9 different fetch-and-adds", "additions"),
        _against_genmc("Store buffering around 18 `seq_cst` threads", "ring"),
        _against_genmc("8 writers and a reader, in C", "writers"),
        Workload("16 fetch-and-adds, verdict only", "run --verdict-only counter.litmus"),
        Workload("A recorded run of 2,000 events", "run -m tso run.csv"),
    ],
    "A few small tests": [
        _litmus("One x86 test", "small.litmus"),
        _litmus("The bundled BPF tests", "litmus/bpf"),
        _litmus("The bundled LISA tests", "litmus/lisa", peer="")._replace(python=""),
        _litmus("The bundled OpenCL tests", "litmus/opencl", peer=""),
        _litmus("The bundled Vulkan tests", "litmus/vulkan", peer=""),
        _litmus("The bundled AMD GPU tests", "litmus/amdgpu", peer=""),
    ],
    "Programs and kernels": [
        Workload(
            "A spin lock, 2 threads",
            "verify litmus/programs/spinlock.c",
            f"{GENMC} -check-liveness -disable-ipr -disable-sr litmus/programs/spinlock.c",
            "relmodel.verify('litmus/programs/spinlock.c')",
        ),
        Workload(
            "A counter under a mutex, 8 threads",
            "verify mutex.c",
            f"{GENMC} -check-liveness mutex.c",
            "relmodel.verify('mutex.c')",
        ),
        Workload(
            "A reduction in CUDA, 3 blocks of 32",
            f"verify {KERNEL}-fixed.ptx --launch {KERNEL}.yaml",
            python=f"relmodel.verify('{KERNEL}-fixed.ptx', launch='{KERNEL}.yaml')",
        ),
        Workload("`mapping`, one test", "mapping litmus/amdgpu/MP+agent.ll --mcpu gfx900"),
    ],
    "The other commands": [
        Workload("Help", "--help"),
        Workload(
            "`explain`, one test",
            "explain litmus/x86/MP.litmus",
            python="relmodel.explain('litmus/x86/MP.litmus')",
        ),
        Workload("`explain`, the recorded run", "explain -m sc run.csv"),
        Workload("`query`, 1,183 tests", "query fr riscv --format csv"),
        Workload(
            "`compare`, 1,183 tests and 4 models",
            "compare -m sc -m tso -m pso -m rvwmo riscv",
            python="relmodel.compare('riscv', ['sc', 'tso', 'pso', 'rvwmo'])",
        ),
        Workload("`profile`, 1,183 tests", "profile riscv"),
        Workload("`lint`", "lint rvwmo --arch RISCV", python="relmodel.lint('rvwmo', 'RISCV')"),
        Workload("`coverage`, 1,183 tests", "coverage -m rvwmo riscv"),
        Workload("`plan`", "plan rvwmo --arch RISCV"),
        Workload(
            "`generate`, 1,183 tests",
            "generate --arch RISCV --out generated",
            python="list(relmodel.generate('RISCV', 4))",
        ),
        Workload(
            "`distinguish`, up to 6 events",
            "distinguish tso pso --arch X86 --events 6",
            python="relmodel.distinguish('tso', 'pso', 'X86', 6)",
        ),
    ],
}
