# SPDX-License-Identifier: MIT
"""How often `keytrace run` goes wrong: repeated under CPU load, and disturbed in mid-run.

Exits with 1 on a wrong verdict, an unclear error or anything left behind.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.runs import Run, Site
from benchmarks.tables import print_table
from keytrace.harness.build.processes import dying_with_us


def repeat_matrix(site: Site, times: int) -> bool:
    counts, seconds, loads = Counter[str](), [], []
    for number in range(1, times + 1):
        run = Run(site, *(f"--target={name}" for name in site.states)).finish()
        checkpoints = sum(len(cell.checkpoints) for cell in run.cells)
        counts.update({"Runs": 1, "Cells": len(run.cells), "Checkpoints": checkpoints})
        faults = {
            "Failed runs": [run.output] * (run.status != 0 or len(run.cells) != site.cells),
            "Wrong verdicts": [cell.model_dump_json() for cell in run.wrong],
            "Inconclusive cells": [cell.model_dump_json() for cell in run.inconclusive],
            "Processes left": site.processes_left(),
            "Files left": run.files_left() + site.unfinished_builds(),
        }
        counts.update({name: len(found) for name, found in faults.items()})
        seconds.append(run.seconds)
        loads.append(os.getloadavg()[1])
        print(f"run {number}: {run.seconds:.0f} s, load {loads[-1]:.1f}", file=sys.stderr)
        for name, found in faults.items():
            for fault in found:
                print(f"{name}: {fault}", file=sys.stderr)

    row = {name: f"{count:,}" for name, count in counts.items()}
    row["Seconds a run"] = f"{min(seconds):.0f} to {max(seconds):.0f}"
    row["Load average"] = f"{statistics.mean(loads):.1f}"
    print_table(list(row), [list(row.values())], text=0)
    return not any(counts[name] for name in faults)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10, help="of the matrix (default 10)")
    parser.add_argument("--mishaps", type=int, default=5, help="of each kind (default 5)")
    parser.add_argument("--seed", type=int, default=1, help="for the mishaps (default 1)")
    parser.add_argument("--load", type=int, default=os.cpu_count(), help="busy processes")
    parser.add_argument("--target", action="append", default=[], help="repeatable (default all)")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="keytrace-bench-")))
        for _ in range(arguments.load):
            busy = [*dying_with_us("KILL"), "sh", "-c", "while :; do :; done"]
            stack.callback(stack.enter_context(subprocess.Popen(busy)).kill)
        passed = not arguments.runs or repeat_matrix(Site(folder, arguments.target), arguments.runs)
        if arguments.mishaps:
            command = ["unshare", "--map-root-user", "--mount", sys.executable]
            command += ["-m", "benchmarks.mishaps", str(arguments.mishaps), str(arguments.seed)]
            passed &= subprocess.call([*command, *arguments.target]) == 0
    sys.exit(not passed)


if __name__ == "__main__":
    main()
