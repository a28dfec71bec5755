# SPDX-License-Identifier: MIT
"""A running system, at rest and in the middle of its work."""

from collections.abc import AsyncGenerator

from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk import Trial


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    yield await guest.collect("at-rest")

    async with trial.working(guest):
        evidence = await guest.collect("at-work")
    yield evidence
