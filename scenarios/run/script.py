# SPDX-License-Identifier: MIT
"""A scenario's own steps, as a trial like any other."""

import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from keytrace.errors import GuestError
from keytrace.harness.code.mapped_code import mapped_code
from keytrace.harness.machine.disk_canary import SECTOR, marked_disk, plant_on_disk
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import SWAP_DEVICE, Guest
from keytrace.model.results import Checkpoint
from keytrace.model.secret import Secret
from keytrace.scenarios.spec.steps import Disk, Look, Run, Step, Swap
from keytrace.scenarios.spec.workspace import Workspace
from keytrace.targets.sdk.target import Machine, Trial

HELD = "/tmp/held"  # as in feed.c
FIRST_PIPE = 20
# Returns once a program that was exiting has gone, or one that had stopped is left stopped.
RELEASE = f"""
read program holder < {HELD} && kill $holder
while grep -qsv ') T ' /proc/$program/stat; do usleep 2000; done
"""
SHOWN_LINES = 6

Examine = Callable[[Evidence], Awaitable[Checkpoint | None]]


@dataclass(frozen=True)
class Script:
    workspace: Workspace
    steps: Sequence[Step] = ()
    disks: Sequence[Disk] = ()
    swap: Swap | None = None
    work: str = "true"
    state_follows: bool = False
    """If so, the last program must have exited in full by the end of the steps."""


class ScriptTrial(Trial):
    can_start_again = False

    def __init__(
        self, script: Script, secrets: Sequence[Secret], from_files: Collection[str] = ()
    ) -> None:
        self.script, self.secrets, self.from_files = script, secrets, from_files
        self.has_checkpoints = any(isinstance(step, Look) for step in script.steps)
        self._images = [
            disk.image and script.workspace.folder / disk.image for disk in script.disks
        ]
        self.disk_sizes = [
            -(-image.stat().st_size // SECTOR) * SECTOR if image else (disk.size_mib or 0) * 2**20
            for disk, image in zip(script.disks, self._images, strict=True)
        ]
        self._holding = self._finished = False
        self._notes: dict[str, str] = {}

    async def steps(self) -> AsyncIterator[Step]:
        for step in self.script.steps:
            yield step

    def completed(self, outcome: str | Checkpoint | None) -> None:
        """Takes each step's output or checkpoint."""

    async def follow(self, guest: Guest, examine: Examine) -> None:
        """The steps are one entry window: what they store counts only if it outlives them."""
        self._guest = guest
        self._notes["memory_mib"] = str(guest.hardware.memory_mib)
        for index, image in enumerate(self._images):
            if image:
                guest.write_disk(index, image.read_bytes())
        with guest.entry_window():
            async for step in self.steps():
                if isinstance(step, Run):
                    self.completed(await self._run(step))
                else:
                    self.completed(await self._look(step, examine))
            if swap := self.script.swap:
                guest.swap_device, guest.unlock_swap = swap.device, self._unlock_swap
                await self._unlock_swap()
                await plant_on_disk(guest, SWAP_DEVICE, guest.swap_disk)
        await self._note_mappings()
        if self.script.state_follows:
            await self._release()
        self._finished = True

    async def _run(self, step: Run) -> str:
        await self._release()
        by_name = {secret.name: secret.value for secret in self.secrets}
        pipes = dict(enumerate(step.pipes, FIRST_PIPE))
        for descriptor, name in pipes.items():
            link = shlex.join(["ln", "-sf", f"/proc/self/fd/{descriptor}", f"/secret/{name}"])
            await self._guest.run(f"mkdir -p /secret && {link}")
        pipes |= {0: step.stdin} if step.stdin else {}

        sizes = (f"{descriptor}:{len(by_name[name])}" for descriptor, name in pipes.items())
        command = self.script.workspace.command(step.run, ["/bin/feed", *sizes, "--"])
        label = step.run if isinstance(step.run, str) else shlex.join(step.run)
        with self._guest.offering(*(bytes([b]) for name in pipes.values() for b in by_name[name])):
            status, output = await self._guest.attempt(command, label)
        if status:
            raise GuestError(f"`{label}` failed: {_cause(output)}")
        self._holding = True
        return output

    async def _look(self, step: Look, examine: Examine) -> Checkpoint | None:
        everything = self.secrets
        self.secrets = [each for each in everything if each.name in step.secrets] or everything
        try:
            if step.medium == "ram":
                evidence = await self._guest.collect(step.checkpoint)
                await self._guest.check_compression()
                return await examine(evidence)
            async with marked_disk(self._guest, step.disk) as image:
                return await examine(Evidence(step.checkpoint, "disk", image))
        finally:
            self.secrets = everything

    async def _note_mappings(self) -> None:
        if self._holding and self._guest.watcher:
            _, maps = await self._guest.attempt(f"read pid _ < {HELD}; cat /proc/$pid/maps")
            self._guest.symbols.mapped.update(mapped_code(maps, self.script.workspace.files))

    async def _release(self) -> None:
        if self._holding:
            await self._note_mappings()
            await self._guest.run(RELEASE)
        self._holding = False

    async def _unlock_swap(self) -> None:
        assert self.script.swap
        await self._run(self.script.swap.unlock)
        await self._release()

    async def start(self, machine: Machine) -> None:
        """The runner calls `follow`, which needs more than a Machine offers."""

    async def work(self, machine: Machine) -> None:
        if self.script.state_follows:
            await self._run(Run(run=self.script.work))
            await self._release()

    def endless_work(self) -> str:
        loop = f"while (\n{self.script.work}\n) > /dev/null; do echo; done"
        return f"({self.script.workspace.command(loop)})"

    def notes(self) -> Mapping[str, str]:
        return self._notes

    def output_is_correct(self, machine: Machine) -> bool:
        """There is no reference to compare with, so the steps' own success stands in."""
        return self._finished


def _cause(output: str) -> str:
    """feed's reason, and then the last lines that the program printed."""
    printed, _, reason = output.strip().rpartition("feed: ")
    # Of a raw key, the bytes that happen to be text would pass for words.
    is_binary = "\ufffd" in printed
    lines = ["its output is binary, and withheld"] if is_binary else printed.splitlines()
    return "\n  ".join([reason, *lines[-SHOWN_LINES:]])
