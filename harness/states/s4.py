# SPDX-License-Identifier: MIT
"""Suspend to disk."""

from collections.abc import AsyncGenerator
from dataclasses import replace

from keytrace.harness.machine.evidence import Evidence
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.sleep import hibernated
from keytrace.targets.sdk.target import Trial


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    await guest.enable_swap()
    # Linux would swap processes out to shrink the image, and leave it to chance what RAM keeps.
    await guest.run(f"echo {2**40} > /sys/power/image_size")
    yield await guest.collect_registers("before")
    async with hibernated(guest):
        yield await guest.collect("powered-off", powered_down=True)
        # Through encryption no image shows, and only the resume proves that one was written.
        yield Evidence("image", "swap" if guest.unlock_swap else "hibernation", guest.swap_disk)
    # A machine that is waiting for its key has restored nothing yet.
    if guest.awaits_key:
        yield replace(await guest.collect_registers("resumed"), powered_down=True)
    else:
        yield await guest.collect("resumed", powered_down=True)

    await trial.enter_again(guest)
    await trial.work(guest)
    yield await guest.collect("in-use-again")
