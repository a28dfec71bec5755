# SPDX-License-Identifier: MIT
"""Suspend to RAM."""

from collections.abc import AsyncGenerator

from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.sleep import suspended
from keytrace.targets.sdk import Trial


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    yield await guest.collect_registers("before")
    async with suspended(guest):
        yield await guest.collect("asleep", powered_down=True)
    yield await guest.collect("awake", powered_down=True)

    await trial.enter_again(guest)
    await trial.work(guest)
    yield await guest.collect("in-use-again")
