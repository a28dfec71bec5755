# SPDX-License-Identifier: MIT
"""What a cell costs, in bare boots of the same guest. One guest runs at a time."""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from keytrace.harness.machine.guest import boot
from keytrace.scenarios.run.batch import Batch, prepare
from keytrace.scenarios.run.building import Settings
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells
from keytrace.targets.sdk import PC


async def measure(batch: Batch) -> None:
    boots, by_state = [], defaultdict(list)
    for cell, trial, system in batch.jobs:
        started = time.monotonic()
        async with boot(system, batch.hardware, trial.disk_sizes):
            pass
        boots.append(time.monotonic() - started)
        result = await run_cell(cell, trial, system, batch.hardware)
        assert result.as_expected, result
        by_state[cell.state].append(result.seconds)

    bare = statistics.mean(boots)
    by_state["all"] = [seconds for state in by_state.values() for seconds in state]
    print(f"{'bare boot':12}{bare:5.2f} s  ({batch.hardware.accelerator}, {len(boots)} cells)")
    for state, times in by_state.items():
        mean = statistics.mean(times)
        print(f"{state:12}{mean:5.2f} s  {mean / bare:4.1f} boots")
    print("goal: at most 5 boots on average")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as out:
        cells = [cell for cell in select_cells() if cell.target.platform is PC]
        asyncio.run(measure(prepare(cells, Settings(), Path(out))))
