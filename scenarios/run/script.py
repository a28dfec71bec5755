# SPDX-License-Identifier: MIT
"""The cells of a scenario that has steps of its own."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from keytrace.errors import KeytraceError
from keytrace.harness.inspect.disk_canary import SECTOR, plant_on_disk
from keytrace.model.results import Medium
from keytrace.model.verdict import Expectation
from keytrace.scenarios.run.cell import Cell
from keytrace.scenarios.run.programs import Programs, UsersWork
from keytrace.scenarios.run.rig import Rig
from keytrace.scenarios.spec.declared_secrets import make_secret
from keytrace.scenarios.spec.schema import OWN_STATE, Expected, Scenario
from keytrace.scenarios.spec.steps import CheckpointStep, CommandStep
from keytrace.scenarios.spec.workspace import Workspace
from keytrace.targets.sdk import Trial
from keytrace.targets.sdk.target import Blueprint
from keytrace.targets.sdk.trial import StackedSwap

ON_DISK = ("swap", "hibernation")


@dataclass(frozen=True)
class Script(Blueprint):
    scenario: Scenario
    workspace: Workspace

    @classmethod
    def of(cls, name: str, scenario: Scenario, folder: Path) -> Self:
        """Paths count from `folder`."""
        for number, disk in enumerate(scenario.disks, 1):
            if disk.image and not ((file := folder / disk.image).is_file() and file.stat().st_size):
                raise KeytraceError(f"disks[{number}].image: {file} is missing or empty.")
        # A key file that cannot be used is then reported with the scenario's name.
        for secret, source in scenario.secrets.items():
            make_secret(secret, source, folder)
        space = Workspace.gather(folder, scenario.programs, scenario.files, scenario.environment)
        memory_mib = max(scenario.memory_mib, space.memory_mib)
        described = name, scenario.description, space.parts
        return cls(*described, scenario, space, drivers=scenario.modules, memory_mib=memory_mib)

    @property
    def at_steps(self) -> dict[tuple[str, str], Expectation]:
        steps = (step for step in self.scenario.steps if isinstance(step, CheckpointStep))
        return {(step.checkpoint, step.medium): step.expect for step in steps}


class ScriptCell(Cell[Script]):
    """A program has to hold its secret, so a copy that the steps make counts only if it is left."""

    def trial(self) -> Trial:
        """The user's key replaces the first secret."""
        scenario, folder = self.target.scenario, self.target.workspace.folder
        secrets = [
            make_secret(name, source, folder, None if index else self.key)
            for index, (name, source) in enumerate(scenario.secrets.items())
        ]
        sizes = [
            (folder / disk.image).stat().st_size if disk.image else (disk.size_mib or 0) * 2**20
            for disk in scenario.disks
        ]
        return UsersWork(secrets, [size + -size % SECTOR for size in sizes], scenario.work)

    def applies_to(self, trial: Trial) -> bool:
        return bool(self.target.at_steps) if self.state == OWN_STATE else super().applies_to(trial)

    def users_values(self, trial: Trial) -> Collection[bytes]:
        sources = self.target.scenario.secrets
        from_files = (each.value for each in trial.secrets if sources[each.name].file)
        return [*super().users_values(trial), *from_files]

    async def set_up(self, rig: Rig) -> None:
        scenario, guest, trial = self.target.scenario, rig.guest, rig.trial
        assert isinstance(trial, UsersWork)
        programs = Programs(rig, self.target.workspace)
        trial.facts["memory_mib"] = str(guest.vm.hardware.memory_mib)
        for wanted, disk in zip(scenario.disks, guest.disks, strict=True):
            if wanted.image:
                disk.write((programs.workspace.folder / wanted.image).read_bytes())
        with guest.keys.entry_window():
            for step in scenario.steps:
                if isinstance(step, CommandStep):
                    await programs.run(step)
                else:
                    await programs.checkpoint(step)
            if swap := scenario.swap:
                trial.stacked_swap = StackedSwap(
                    swap.device, partial(programs.run_to_end, swap.unlock)
                )
                await trial.stacked_swap.unlock()
                await plant_on_disk(guest, guest.swap)
        await programs.note_mappings()
        trial.programs = programs
        if self.state != OWN_STATE:
            await trial.work(guest)

    def expects(self, checkpoint: str, medium: Medium) -> Expectation:
        at_steps = self.target.at_steps
        in_state = self.target.scenario.expect.get(self.state, Expected())
        if medium == "stores":
            return "clean" if {*at_steps.values(), in_state.ram} == {"clean"} else "either"
        usual = in_state.disk if medium in ON_DISK else in_state.ram
        return at_steps.get((checkpoint, medium), usual)
