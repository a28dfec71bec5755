# SPDX-License-Identifier: MIT
"""Runs a user's programs on a rig, and gives them secrets that leave no copy on the way."""

import shlex
from collections.abc import Mapping, Sequence

from keytrace.errors import GuestError
from keytrace.harness.code.mapped_code import mapped_code
from keytrace.harness.inspect.disk_canary import marked_disk
from keytrace.harness.machine.evidence import Exhibit, ImageFile
from keytrace.model.observation import Observation
from keytrace.model.secret import Secret
from keytrace.scenarios.run.rig import Rig
from keytrace.scenarios.spec.steps import CheckpointStep, CommandStep
from keytrace.scenarios.spec.workspace import Workspace
from keytrace.targets.sdk import Machine, Trial

HELD = "/tmp/held"  # as in feed.c
FIRST_PIPE = 20
# Returns once a program that was exiting has gone, or one that had stopped is left stopped.
RELEASE = f"""
read program holder < {HELD} && kill $holder
while grep -qsv ') T ' /proc/$program/stat; do usleep 2000; done
"""
SHOWN_LINES = 6


class Programs:
    """Each is held just before its memory is freed, until the next command or `release`."""

    def __init__(self, rig: Rig, workspace: Workspace) -> None:
        self.workspace, self._rig, self._guest = workspace, rig, rig.guest
        self._holding = False

    async def run(self, step: CommandStep) -> str:
        await self.release()
        by_name = {secret.name: secret.value for secret in self._rig.trial.secrets}
        pipes = dict(enumerate(step.pipes, FIRST_PIPE))
        for descriptor, name in pipes.items():
            link = shlex.join(["ln", "-sf", f"/proc/self/fd/{descriptor}", f"/secret/{name}"])
            await self._guest.run(f"mkdir -p /secret && {link}")
        pipes |= {0: step.stdin} if step.stdin else {}

        sizes = (f"{descriptor}:{len(by_name[name])}" for descriptor, name in pipes.items())
        command = self.workspace.command(step.run, ["/bin/feed", *sizes, "--"])
        label = step.run if isinstance(step.run, str) else shlex.join(step.run)
        singly = (bytes([byte]) for name in pipes.values() for byte in by_name[name])
        with self._guest.keys.offering(*singly):
            status, output = await self._guest.attempt(command, label)
        if status:
            raise GuestError(f"`{label}` failed: {_cause(output)}")
        self._holding = True
        return output

    async def run_to_end(self, step: CommandStep) -> None:
        await self.run(step)
        await self.release()

    async def checkpoint(self, step: CheckpointStep) -> tuple[Exhibit, Observation]:
        secrets = [each for each in self._rig.trial.secrets if each.name in step.secrets]
        if step.medium == "ram":
            await self._rig.examine(await self._guest.collect(step.checkpoint), secrets)
        else:
            async with marked_disk(self._guest, disk := self._guest.disks[step.disk]):
                await self._rig.examine(ImageFile(step.checkpoint, "disk", disk.file), secrets)
        return self._rig.seen[step.checkpoint]

    async def note_mappings(self) -> None:
        """So that the instructions of the program that is held can be named."""
        if self._holding and self._rig.plan.watch:
            _, maps = await self._guest.attempt(f"read pid _ < {HELD}; cat /proc/$pid/maps")
            self._guest.symbols.mapped.update(mapped_code(maps, self.workspace.files))

    async def release(self) -> None:
        if self._holding:
            await self.note_mappings()
            await self._guest.run(RELEASE)
        self._holding = False


class UsersWork(Trial):
    """What a state needs of a user's test: its secrets, and a command that uses them."""

    can_start_again = False
    programs: Programs | None = None
    """Set once its steps have succeeded, which stands in for a reference to compare with."""

    def __init__(
        self, secrets: Sequence[Secret] = (), disk_sizes: Sequence[int] = (), work: str = "true"
    ) -> None:
        self.secrets, self.disk_sizes, self._work = secrets, disk_sizes, work
        self.facts: dict[str, str] = {}

    async def start(self, machine: Machine) -> None:
        """Its steps have done that."""

    async def work(self, machine: Machine) -> None:
        assert self.programs
        await self.programs.run_to_end(CommandStep(run=self._work))

    def endless_work(self) -> str:
        assert self.programs
        loop = f"while (\n{self._work}\n) > /dev/null; do echo; done"
        return f"({self.programs.workspace.command(loop)})"

    def notes(self) -> Mapping[str, str]:
        return self.facts

    def output_is_correct(self, machine: Machine) -> bool:
        return self.programs is not None


def _cause(output: str) -> str:
    """feed's reason, and then the last lines that the program printed."""
    printed, _, reason = output.strip().rpartition("feed: ")
    # Of a raw key, the bytes that happen to be text would pass for words.
    is_binary = "\ufffd" in printed
    lines = ["its output is binary, and withheld"] if is_binary else printed.splitlines()
    return "\n  ".join([reason, *lines[-SHOWN_LINES:]])
