# SPDX-License-Identifier: MIT
"""A machine, its secrets and its detectors. Every way of testing goes through one."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from keytrace.errors import GuestError
from keytrace.harness.machine.evidence import Evidence, Exhibit, ImageFile
from keytrace.harness.machine.guest import Guest, boot
from keytrace.model.observation import Observation
from keytrace.model.results import Figures
from keytrace.model.secret import Secret
from keytrace.model.verdict import Grounds
from keytrace.scenarios.detectors import Action, Detector, Plan, all_detectors
from keytrace.scenarios.redaction import redact
from keytrace.scenarios.store.kept_evidence import KeptEvidence


class Rig:
    guest: Guest

    def __init__(self, plan: Plan, stack: ExitStack, kept: KeptEvidence | None = None) -> None:
        kinds, hardware = [kind for kind in all_detectors() if kind.applies_to(plan)], plan.hardware
        if any(kind.needs_emulation for kind in kinds):
            hardware = replace(hardware, accelerator="tcg")
        arguments = (*hardware.kernel_arguments, *plan.trial.boot_arguments)
        self.plan = replace(plan, hardware=replace(hardware, kernel_arguments=arguments))
        self.trial, self._kept = plan.trial, kept
        self.detectors = [kind(self.plan, stack) for kind in kinds]
        self.seen: dict[str, tuple[Exhibit, Observation]] = {}
        self.console = b""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Within it the guest is up, and has its canary. Its failure comes out redacted."""
        plan, trial = self.plan, self.trial
        try:
            async with boot(plan.system, plan.hardware, trial.disk_sizes, self.detectors) as guest:
                self.guest = guest
                try:
                    for detector in self.detectors:
                        detector.start(guest)
                    await trial.unlock(guest)
                    await guest.plant_canary()
                    yield
                finally:
                    self.console = bytes(guest.vm.console.output)
                    if self._kept:
                        self._kept.keep_bytes("console.log", self.console)
                        self._kept.keep_secrets(trial.secrets)
        except GuestError as failure:
            raise GuestError(await asyncio.to_thread(redact, str(failure), trial.secrets)) from None

    async def set_up(self, action: Action) -> None:
        """Give the guest its secrets and first use them, with each detector around it."""
        for detector in self.detectors:
            action = partial(self._overseen, detector, action)
        await action()

    async def _overseen(self, detector: Detector, action: Action) -> None:
        for evidence in await detector.oversee(action):
            await self.examine(evidence)

    async def examine(
        self, evidence: Evidence, secrets: Sequence[Secret] = (), state: str = ""
    ) -> Observation:
        """Take a checkpoint, for these secrets or else all."""
        looks = [
            await each.look(evidence, secrets or self.trial.secrets) for each in self.detectors
        ]
        seen = Observation(
            Grounds(controls=evidence.controls), Figures(measures=dict(evidence.measures))
        )
        # What a search itself found is the reason to give, if there are several.
        for look in sorted(filter(None, looks), key=lambda look: not look.grounds.covered):
            seen |= look
        if isinstance(evidence, Exhibit):
            # A user's step may have had this name, and must not lend the state its expectation.
            name = f"{state}." * (evidence.checkpoint in self.seen) + evidence.checkpoint
            self.seen[name] = evidence, seen
            if self._kept and isinstance(evidence, ImageFile):
                await asyncio.to_thread(self._kept.keep_image, name, evidence.image)
        return seen

    async def finish(self, revive: Action) -> None:
        for detector in self.detectors:
            for evidence in await detector.finish(revive):
                await self.examine(evidence)
