# SPDX-License-Identifier: MIT
"""The guest as a scenario's own steps leave it. Their checkpoints are the only ones."""

from collections.abc import AsyncGenerator

from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.targets.sdk.target import Trial


def applies_to(trial: Trial) -> bool:
    return trial.has_checkpoints


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    yield await guest.collect_registers("at-the-end")
