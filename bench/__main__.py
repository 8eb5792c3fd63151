"""Run the benchmarks, and print the tables of docs/performance.md. Arguments go to pytest."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.workloads import TABLES

HEADINGS = ["", "Command", "Peak memory", "Python API", "Peer", "Times its speed"]


def row(workload, runs):
    seconds = {side: run["stats"]["min"] for side, run in runs.items()}
    cells = [workload.name, f"{seconds['command']:.2f} s"]
    cells.append(f"{runs['command']['extra_info']['memory']} MB")
    cells.append(f"{seconds['python']:.2f} s" if "python" in runs else "")
    if "peer" not in runs:
        return [*cells, "", ""]
    peer = f"{workload.peer.split()[0]}, {seconds['peer']:.2f} s"
    return [*cells, peer, f"{seconds['peer'] / seconds['command']:.2f}"]


def tables(benchmarks):
    runs = {}
    for run in benchmarks:
        runs.setdefault(run["group"], {})[run["extra_info"]["side"]] = run
    for title, workloads in TABLES.items():
        rows = [row(x, runs[x.name]) for x in workloads if "command" in runs.get(x.name, ())]
        if rows:
            filled = [i for i, _ in enumerate(HEADINGS) if any(cells[i] for cells in rows)]
            yield f"\n## {title}\n"
            for cells in [HEADINGS, ["---"] * len(HEADINGS), *rows]:
                yield "| " + " | ".join(cells[i] for i in filled) + " |"


with tempfile.TemporaryDirectory() as scratch:
    report = Path(scratch) / "report.json"
    pytest = [sys.executable, "-m", "pytest", Path(__file__).parent, f"--benchmark-json={report}"]
    done = subprocess.run([*pytest, *sys.argv[1:]], stdout=sys.stderr)
    if report.exists() and report.stat().st_size:
        print(*tables(json.loads(report.read_text())["benchmarks"]), sep="\n")
    sys.exit(done.returncode)
