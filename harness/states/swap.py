# SPDX-License-Identifier: MIT
"""A system that has run out of memory and keeps working."""

import re
from collections.abc import AsyncGenerator

from keytrace.errors import GuestError
from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import CANARY_FILE, Guest
from keytrace.targets.sdk.target import Trial


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    await guest.enable_swap()
    await guest.run(f"squeeze {CANARY_FILE}")
    await trial.work(guest)
    if not re.search(r"^pswpout [1-9]", await guest.run("grep pswpout /proc/vmstat")):
        raise GuestError("no page was swapped out")

    async with guest.paused():
        yield await guest.collect("swapping")
        yield Evidence("swap-disk", "swap", guest.swap_disk)
