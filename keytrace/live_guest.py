# SPDX-License-Identifier: MIT
"""Blocking calls for guests: a batch of cells, or one guest that is taken through its steps."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from types import MappingProxyType

from keytrace.errors import GuestError, KeytraceError
from keytrace.harness.build.cache import blaming_damage, check_for_damage
from keytrace.harness.machine.scratch import claimed
from keytrace.model.results import Checkpoint, Results
from keytrace.model.secret import Secret, SecretKind
from keytrace.reports.program import copies
from keytrace.scenarios.run.batch import Batch, Settings
from keytrace.scenarios.run.script import Script, ScriptTrial
from keytrace.scenarios.spec.declared_secrets import make_secret
from keytrace.scenarios.spec.scenario import Cell
from keytrace.scenarios.spec.schema import OWN_STATE
from keytrace.scenarios.spec.steps import Disk, Look, Run, SecretSource, Step
from keytrace.scenarios.spec.workspace import Workspace
from keytrace.targets.sdk.target import Target

Name = str | os.PathLike[str]
Outcome = str | Checkpoint | None


class _LiveTrial(ScriptTrial):
    def __init__(self, script: Script) -> None:
        super().__init__(script, [])
        self.has_checkpoints = True
        self.requests: asyncio.Queue[Step] = asyncio.Queue()
        self.outcomes: asyncio.Queue[Outcome] = asyncio.Queue()

    async def steps(self) -> AsyncIterator[Step]:
        while True:
            yield await self.requests.get()

    def completed(self, outcome: Outcome) -> None:
        self.outcomes.put_nowait(outcome)


class LiveGuest:
    """After a step has failed, the guest is gone and every later call raises the same error."""

    def __init__(self, trial: _LiveTrial, batch: Batch, loop: asyncio.Runner) -> None:
        self._trial, self._loop = trial, loop
        self._cell: asyncio.Task[Results] = loop.get_loop().create_task(batch.run())
        self._serial = count(1)
        self._never_given: list[Secret] = []

    def new_secret(self, length: int | None = None, kind: SecretKind | None = None) -> Secret:
        """By default 32 random bytes, which are also traced as an AES key."""
        name = f"secret-{next(self._serial)}"
        secret = make_secret(name, SecretSource(length=length, kind=kind), Path())
        self._never_given.append(secret)
        return secret

    def run(
        self,
        command: str | Sequence[Name],
        *,
        stdin: Secret | None = None,
        pipes: Sequence[Secret] = (),
    ) -> str:
        """Run a shell line, or a program with its arguments, until it exits or stops itself.

        Returns its output. Raises GuestError if it fails or leaves any of a secret unread.
        """
        # pytest shows a frame's arguments, and the command may quote a secret.
        __tracebackhide__ = True
        step = Run(
            run=command if isinstance(command, str) else _as_text(command),
            stdin=self._trace(stdin) if stdin else None,
            pipes=list(map(self._trace, pipes)),
        )
        self._never_given = [each for each in self._never_given if each.name not in step.secrets]
        return str(self._perform(step))

    def search(self, secret: Secret, *, disk: int | None = None) -> Checkpoint:
        """The verdict on RAM, or on one of the disks, as it is now."""
        step = Look(
            checkpoint=f"search-{next(self._serial)}",
            expect="either",
            medium="ram" if disk is None else "disk",
            disk=disk or 0,
            secrets=[self._trace(secret)],
        )
        if step.medium == "disk" and step.disk >= len(self._trial.disk_sizes):
            raise KeytraceError(f"the guest has no disk {disk}. Give it one with disks_mib.")
        checkpoint = self._perform(step)
        assert isinstance(checkpoint, Checkpoint)
        return checkpoint

    def assert_absent(self, secret: Secret, *, disk: int | None = None) -> None:
        """An inconclusive search fails too, and so does a new secret that was never used."""
        __tracebackhide__ = True
        if secret in self._never_given:
            raise AssertionError(f"no command was given {secret.name}, so it cannot have leaked")
        _expect(self.search(secret, disk=disk), "clean")

    def assert_present(self, secret: Secret, *, disk: int | None = None) -> None:
        """The control for `assert_absent`."""
        __tracebackhide__ = True
        _expect(self.search(secret, disk=disk), "leak")

    def _trace(self, secret: Secret) -> str:
        if secret not in self._trial.secrets:
            if any(other.name == secret.name for other in self._trial.secrets):
                raise KeytraceError(f"two secrets are named {secret.name!r}. Rename one.")
            self._trial.secrets = [*self._trial.secrets, secret]
        return secret.name

    def _perform(self, step: Step) -> Outcome:
        __tracebackhide__ = True

        async def perform() -> Outcome:
            __tracebackhide__ = True
            self._trial.requests.put_nowait(step)
            outcome = asyncio.create_task(self._trial.outcomes.get())
            await asyncio.wait([outcome, self._cell], return_when=asyncio.FIRST_COMPLETED)
            if outcome.cancel():
                raise GuestError(self._cell.result().cells[0].problem)
            return outcome.result()

        with blaming_damage():
            return self._loop.run(perform())


def _as_text(names: Sequence[Name]) -> list[str]:
    if isinstance(names, str | os.PathLike):
        raise KeytraceError(f"give a list, such as [{os.fspath(names)!r}].")
    return [os.fspath(name) for name in names]


def _expect(seen: Checkpoint, verdict: str) -> None:
    __tracebackhide__ = True
    if seen.verdict != verdict:
        lines = [f"{seen.verdict}, not {verdict}: {seen.reason}", *copies(seen)]
        raise AssertionError("\n".join(lines))


def run_batch(batch: Batch) -> Results:
    """Run it alone in its folder. If a cell goes wrong, a damaged cache is named as the cause."""
    with claimed(batch.settings.out), blaming_damage():
        results = asyncio.run(batch.run())
    for cell in results.cells:
        if not cell.as_expected or any(seen.owner_problem for seen in cell.checkpoints):
            check_for_damage()
            break
    return results


def library_settings(out: Path, kernel: Name | None, timeout: float) -> Settings:
    """With the kernel source that the command would take from the environment."""
    source = os.environ.get("KEYTRACE_KERNEL_SOURCE")
    return Settings(
        out,
        kernel=Path(kernel) if kernel else None,
        kernel_source=Path(source) if source else None,
        timeout=timeout,
    )


@contextmanager
def boot_guest(
    programs: Sequence[Name] = (),
    *,
    files: Sequence[Name] = (),
    environment: Mapping[str, str] = MappingProxyType({}),
    disks_mib: Sequence[int] = (),
    modules: Sequence[str] = (),
    memory_mib: int = 0,
    kernel: Name | None = None,
    timeout: float = Settings.timeout,
) -> Iterator[LiveGuest]:
    """A fresh guest. The arguments are a scenario's keys, with paths from the current folder."""
    workspace = Workspace.gather(Path.cwd(), _as_text(programs), _as_text(files), environment)
    trial = _LiveTrial(Script(workspace, disks=[Disk(size_mib=size) for size in disks_mib]))
    memory_mib = max(memory_mib, workspace.memory_mib)
    target = Target(
        "guest", "", workspace.parts, lambda _: trial, drivers=modules, memory_mib=memory_mib
    )
    with tempfile.TemporaryDirectory() as out:
        settings = library_settings(Path(out), kernel, timeout)
        batch = Batch([Cell("python", target, OWN_STATE)], settings)
        # Closing the loop cancels the cell, which ends its QEMU.
        with asyncio.Runner() as loop:
            yield LiveGuest(trial, batch, loop)
