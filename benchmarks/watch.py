# SPDX-License-Identifier: MIT
"""What `--watch` costs: each cell without it and with it, one guest at a time."""

import asyncio
import tempfile
from dataclasses import replace
from pathlib import Path

from keytrace.scenarios.run.batch import Batch, prepare
from keytrace.scenarios.run.building import Settings
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells


async def measure(batch: Batch) -> None:
    totals = [0.0, 0.0]
    print(f"{'':22}{'plain':>8}{'watched':>9}{'ratio':>7}{'stores':>13}  second run")
    for cell, _, system in batch.jobs:
        plain, watched = [
            await run_cell(each, cell.trial(), system, batch.hardware)
            for each in (replace(cell, watch=False), cell)
        ]
        assert plain.as_expected and watched.as_expected, (plain, watched)
        totals = [totals[0] + plain.seconds, totals[1] + watched.seconds]
        measures = watched.checkpoints[-1].measures
        print(
            f"{cell!s:22}{plain.seconds:7.1f}s{watched.seconds:8.1f}s"
            f"{watched.seconds / plain.seconds:6.1f}x{measures['stores']:13,}"
            f"  {'yes' if 'lone_words_tried_again' in measures else 'no'}"
        )
    print(f"{'all':22}{totals[0]:7.1f}s{totals[1]:8.1f}s{totals[1] / totals[0]:6.1f}x  (goal: 3x)")


if __name__ == "__main__":
    cells = select_cells(targets=["tresor", "loop-amnesia", "ecc"], watch=True)
    with tempfile.TemporaryDirectory() as out:
        asyncio.run(measure(prepare(cells, Settings(accelerator="tcg"), Path(out))))
