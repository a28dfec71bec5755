# SPDX-License-Identifier: MIT
"""Runs many cells side by side, and keeps results.json true after each one."""

import asyncio
import errno
import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import compress
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.harness.build.initramfs import System, build_system
from keytrace.harness.build.kernel import Kernel, build_kernel
from keytrace.harness.build.tools import require_tools
from keytrace.harness.build.user_kernel import UserKernel, open_kernel
from keytrace.harness.machine.accelerator import choose_accelerator
from keytrace.harness.machine.qemu import Accelerator, Hardware, full_disk, qemu_version
from keytrace.model.results import CellResult, Environment, Results
from keytrace.scenarios.lab.importing import refuse_to_replace_hardware
from keytrace.scenarios.redaction import redact_command
from keytrace.scenarios.run.runner import (
    blank_result,
    inapplicable_result,
    is_applicable,
    run_cell,
    system_for,
)
from keytrace.scenarios.spec.scenario import Cell
from keytrace.scenarios.store.kept_evidence import KeptEvidence
from keytrace.targets.sdk.platforms import PC

log = logging.getLogger(__name__)

UNUSED = "none"


@dataclass(frozen=True)
class Settings:
    out: Path
    jobs: int = 1
    keep_evidence: bool = False
    kernel_source: Path | None = None
    kernel: Path | None = None
    """The user's, to boot in place of ours."""
    accelerator: Accelerator | None = None
    timeout: float = Hardware.timeout
    options: Sequence[str] = ()
    """What the command line needs, beyond a cell's name, to repeat that cell."""
    command: str = ""
    """What repeats the cells, if `keytrace run` does not."""
    shard: str = "1/1"
    planned: Sequence[Cell] = ()
    """The cells of all shards together."""


def _kernel_for(settings: Settings) -> Kernel:
    return open_kernel(settings.kernel) if settings.kernel else build_kernel(settings.kernel_source)


def _hardware_for(settings: Settings, kernel: Kernel | None) -> Hardware:
    if not kernel:
        return Hardware(timeout=settings.timeout)
    accelerator = settings.accelerator or choose_accelerator(build_system(kernel, ()))
    hardware = Hardware(accelerator, timeout=settings.timeout)
    return kernel.equip(hardware) if isinstance(kernel, UserKernel) else hardware


class Batch:
    """Creating one builds all that its cells need. Cells are inconclusive until they have run."""

    def __init__(self, cells: Sequence[Cell], settings: Settings) -> None:
        self.cells, self.settings, self.finished = cells, settings, 0
        self.trials = [cell.trial() for cell in cells]
        self._applicable = list(map(is_applicable, cells, self.trials))
        platforms = [cell.target.platform for cell in compress(cells, self._applicable)]
        require_tools(
            own_kernel_source=bool(settings.kernel_source or settings.kernel),
            groups={group for platform in platforms for group in platform.tools},
        )
        settings.out.mkdir(parents=True, exist_ok=True)
        refuse_to_replace_hardware(settings.out)

        needs_linux = any(
            platform.runs_linux if settings.kernel else platform.uses_our_kernel
            for platform in platforms
        )
        kernel = _kernel_for(settings) if needs_linux else None
        self.systems = [
            system_for(cell, kernel) if applicable else System(None, (), {})
            for cell, applicable in zip(cells, self._applicable, strict=True)
        ]
        self.hardware = _hardware_for(settings, kernel)
        usual = self.hardware.on(PC if needs_linux or not platforms else platforms[0])
        environment = Environment(
            keytrace=version("keytrace"),
            qemu=qemu_version(usual.platform) if platforms else UNUSED,
            accelerator=usual.accelerator,
            kernel=kernel.release if kernel else UNUSED,
            cpus=usual.cpus,
            memory_mib=usual.memory_mib,
        )
        self._command = settings.command and redact_command(
            settings.command, [secret for trial in self.trials for secret in trial.secrets]
        )
        self.results = Results(
            environment=environment,
            shard=settings.shard,
            planned=list(map(blank_result, settings.planned)),
            cells=[
                self._repeatable((blank_result if applicable else inapplicable_result)(cell), cell)
                for cell, applicable in zip(cells, self._applicable, strict=True)
            ],
        )

    async def run(self) -> Results:
        # A lab may have added a cell while the build took its time.
        refuse_to_replace_hardware(self.settings.out)
        self._save()
        slots = asyncio.Semaphore(self.settings.jobs)
        try:
            async with asyncio.TaskGroup() as group:
                for index in range(len(self.cells)):
                    group.create_task(self._run_one(index, slots))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return self.results

    async def _run_one(self, index: int, slots: asyncio.Semaphore) -> None:
        cell, trial, system = self.cells[index], self.trials[index], self.systems[index]
        async with slots:
            try:
                result = await run_cell(cell, trial, system, self.hardware, self._keeper(cell))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                raise full_disk() from None
        self.results.cells[index] = self._repeatable(result, cell)
        self._save()
        self.finished += 1
        progress = f"[{self.finished}/{len(self.cells)}]"
        log.info("%s %s: %s (%.1f s)", progress, cell, result.verdict, result.seconds)

    def _repeatable(self, result: CellResult, cell: Cell) -> CellResult:
        words = ["keytrace", "run", cell.source or cell.scenario]
        words += ["--target", cell.target.name, "--state", cell.state, *["--watch"] * cell.watch]
        command = self._command or shlex.join([*words, *self.settings.options])
        return result.model_copy(update={"command": command})

    def _keeper(self, cell: Cell) -> KeptEvidence | None:
        if not self.settings.keep_evidence:
            return None
        folder = Path("evidence", cell.scenario, str(cell))
        return KeptEvidence(self.settings.out, folder, cell.key.value if cell.key else None)

    def _save(self) -> None:
        try:
            self.results.save(self.settings.out)
        except OSError as error:
            raise KeytraceError(
                f"could not write the results to {self.settings.out}: {error.strerror}."
            ) from None
