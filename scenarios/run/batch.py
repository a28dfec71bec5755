# SPDX-License-Identifier: MIT
"""Runs many cells side by side, and keeps results.json true after each one."""

import asyncio
import errno
import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from keytrace.harness.build.cache import blaming_damage, check_for_damage
from keytrace.harness.build.initramfs import System
from keytrace.harness.machine.qemu import Hardware, full_disk
from keytrace.model.results import CellResult, Results
from keytrace.scenarios.run.building import Settings, Workshop
from keytrace.scenarios.run.cell import Cell
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.store import ResultsFolder
from keytrace.scenarios.store.kept_evidence import KeptEvidence
from keytrace.targets.sdk import Trial
from keytrace.targets.sdk.target import Blueprint

log = logging.getLogger(__name__)


class Job(NamedTuple):
    cell: Cell[Blueprint]
    trial: Trial
    system: System


@dataclass
class Batch:
    jobs: Sequence[Job]
    hardware: Hardware
    folder: ResultsFolder
    results: Results
    """A cell is inconclusive in them until it has run."""
    finished: int = 0

    def run(self, at_once: int = 1, keep_evidence: bool = False) -> Results:
        """If a cell goes wrong, a damaged cache is named as the cause."""
        with self.folder.claimed(), blaming_damage():
            # A lab may have added a cell while the build took its time.
            self.folder.refuse_to_replace_hardware()
            self.folder.save(self.results)
            asyncio.run(self._run_all(asyncio.Semaphore(at_once), keep_evidence))
        for cell in self.results.cells:
            if not cell.as_expected or any(seen.owner_problem for seen in cell.checkpoints):
                check_for_damage()
                break
        return self.results

    async def _run_all(self, slots: asyncio.Semaphore, keep_evidence: bool) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for index in range(len(self.jobs)):
                    group.create_task(self._run_one(index, slots, keep_evidence))
        except ExceptionGroup as failures:
            first = failures.exceptions[0]
            is_full = isinstance(first, OSError) and first.errno == errno.ENOSPC
            raise full_disk() if is_full else first from None

    async def _run_one(self, index: int, slots: asyncio.Semaphore, keep_evidence: bool) -> None:
        cell, trial, system = self.jobs[index]
        place = Path("evidence", cell.scenario, str(cell))
        kept = KeptEvidence(self.folder.path, place, cell.users_values(trial))
        async with slots:
            result = await run_cell(
                cell, trial, system, self.hardware, kept if keep_evidence else None
            )
        self.results.cells[index] = _with_command(result)
        self.folder.save(self.results)
        self.finished += 1
        progress = f"[{self.finished}/{len(self.jobs)}]"
        log.info("%s %s: %s (%.1f s)", progress, cell, result.verdict, result.seconds)


def prepare(cells: Sequence[Cell[Blueprint]], settings: Settings, out: Path) -> Batch:
    """Build all that these cells need. Whatever can fail quickly comes first."""
    trials = [cell.trial() for cell in cells]
    applies = [cell.applies_to(trial) for cell, trial in zip(cells, trials, strict=True)]
    workshop = Workshop([c.target for c, ok in zip(cells, applies, strict=True) if ok], settings)
    folder = ResultsFolder(out)
    out.mkdir(parents=True, exist_ok=True)
    folder.refuse_to_replace_hardware()
    jobs, blanks = [], []
    for cell, trial, ok in zip(cells, trials, applies, strict=True):
        system = workshop.build(cell.target, cell.procedure.parts) if ok else System(None, (), {})
        jobs.append(Job(cell, trial, system))
        blanks.append(_with_command(cell.blank_result(ok)))
    hardware, environment = workshop.choose_hardware()
    return Batch(jobs, hardware, folder, Results(environment=environment, cells=blanks))


def _with_command(result: CellResult) -> CellResult:
    asked = result.experiment
    assert asked
    words = ["keytrace", "run", asked.source, "--target", asked.target, "--state", result.state]
    command = shlex.join([*words, *["--watch"] * result.watched, *asked.options])
    return result.model_copy(update={"command": command if asked.target else asked.source})
