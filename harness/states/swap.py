# SPDX-License-Identifier: MIT
"""A system that has run out of memory and keeps working."""

import re
from collections.abc import AsyncGenerator

from keytrace.errors import GuestError
from keytrace.harness.machine.evidence import Evidence, ImageFile
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.sleep import enable_swap
from keytrace.targets.sdk import Trial
from keytrace.targets.sdk.platforms import CANARY_FILE


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    await enable_swap(guest, trial.stacked_swap.device if trial.stacked_swap else None)
    await guest.run(f"squeeze {CANARY_FILE}")
    await trial.work(guest)
    if not re.search(r"^pswpout [1-9]", await guest.run("grep pswpout /proc/vmstat")):
        raise GuestError("no page was swapped out")

    async with guest.vm.paused():
        yield await guest.collect("swapping")
        yield ImageFile("swap-disk", "swap", guest.swap.file)
