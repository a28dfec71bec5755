# SPDX-License-Identifier: MIT
"""Blocking calls for one guest, which a user's own test takes through its steps."""

import asyncio
import os
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager
from itertools import count
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar

from keytrace.errors import GuestError, KeytraceError
from keytrace.harness.build.cache import blaming_damage
from keytrace.model.results import Checkpoint
from keytrace.model.secret import Secret, SecretKind
from keytrace.reports.program import copies
from keytrace.scenarios.detectors import Plan
from keytrace.scenarios.run.building import Settings, Workshop
from keytrace.scenarios.run.programs import Programs, UsersWork
from keytrace.scenarios.run.rig import Rig
from keytrace.scenarios.spec.declared_secrets import make_secret
from keytrace.scenarios.spec.steps import CheckpointStep, CommandStep, Disk, SecretSource
from keytrace.scenarios.spec.workspace import Workspace
from keytrace.targets.sdk.target import Blueprint

Name = str | os.PathLike[str]
T = TypeVar("T")


class LiveGuest:
    """After a step has failed, the guest is gone and every later call raises the same error."""

    def __init__(self, rig: Rig, workspace: Workspace, stack: ExitStack) -> None:
        self._trial, self._loop = rig.trial, stack.enter_context(asyncio.Runner())
        self._life, self._failure = AsyncExitStack(), ""
        self._serial = count(1)
        self._never_given: list[Secret] = []
        stack.callback(lambda: self._loop.run(self._life.aclose()))
        self._perform(self._life.enter_async_context(rig.running()))
        self._programs = Programs(rig, workspace)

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
        step = CommandStep(
            run=command if isinstance(command, str) else _as_text(command),
            stdin=self._trace(stdin) if stdin else None,
            pipes=list(map(self._trace, pipes)),
        )
        self._never_given = [each for each in self._never_given if each.name not in step.secrets]
        return self._perform(self._programs.run(step))

    def search(self, secret: Secret, *, disk: int | None = None) -> Checkpoint:
        """The verdict on RAM, or on one of the disks, as it is now."""
        step = CheckpointStep(
            checkpoint=f"search-{next(self._serial)}",
            expect="either",
            medium="ram" if disk is None else "disk",
            disk=disk or 0,
            secrets=[self._trace(secret)],
        )
        if step.medium == "disk" and step.disk >= len(self._trial.disk_sizes):
            raise KeytraceError(f"the guest has no disk {disk}. Give it one with disks_mib.")
        exhibit, seen = self._perform(self._programs.checkpoint(step))
        return seen.decided(step.checkpoint, exhibit.medium, step.expect, exhibit.required_controls)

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

    def _perform(self, step: Coroutine[None, None, T]) -> T:
        __tracebackhide__ = True

        async def perform() -> T:
            __tracebackhide__ = True
            # A failure leaves through the rig, which ends the guest and redacts the cause.
            async with self._life:
                outcome = await step
                self._life = self._life.pop_all()
            return outcome

        if self._failure:
            step.close()
        else:
            try:
                with blaming_damage():
                    return self._loop.run(perform())
            except GuestError as failure:
                self._failure = str(failure)
            except BaseException:
                self._failure = "the guest ended when an earlier call was cut short"
                raise
        raise GuestError(self._failure)


def _as_text(names: Sequence[Name]) -> list[str]:
    if isinstance(names, str | os.PathLike):
        raise KeytraceError(f"give a list, such as [{os.fspath(names)!r}].")
    return [os.fspath(name) for name in names]


def _expect(seen: Checkpoint, verdict: str) -> None:
    __tracebackhide__ = True
    if seen.verdict != verdict:
        lines = [f"{seen.verdict}, not {verdict}: {seen.reason}", *copies(seen)]
        raise AssertionError("\n".join(lines))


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
    trial = UsersWork(disk_sizes=[(Disk(size_mib=n).size_mib or 0) * 2**20 for n in disks_mib])
    memory_mib = max(memory_mib, workspace.memory_mib)
    blueprint = Blueprint("guest", "", workspace.parts, drivers=modules, memory_mib=memory_mib)
    workshop = Workshop([blueprint], Settings(Path(kernel) if kernel else None, timeout=timeout))
    system, (hardware, _) = workshop.build(blueprint), workshop.choose_hardware()
    with ExitStack() as stack:
        rig = Rig(Plan(blueprint, trial, system, hardware.fitting(blueprint)), stack)
        yield LiveGuest(rig, workspace, stack)
