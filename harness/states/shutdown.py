# SPDX-License-Identifier: MIT
"""Power-off, reboot and halt, with the target still in use."""

from collections.abc import AsyncGenerator

from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.shutdown import boot_again, shut_down
from keytrace.targets.sdk import Trial

revive = boot_again


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    commands = ("poweroff", "reboot", "halt") if trial.can_start_again else ("poweroff",)
    for boots, command in enumerate(commands):
        if boots:
            await boot_again(guest, trial)
            await guest.plant_canary()
            guest.symbols.modules.clear()
            await trial.start(guest)
            await trial.work(guest)
        yield await guest.collect_registers(f"before-{command}")
        await shut_down(guest, command)
        yield await guest.collect(f"after-{command}", powered_down=True)
