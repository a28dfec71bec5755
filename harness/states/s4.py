# SPDX-License-Identifier: MIT
"""Suspend to disk."""

from collections.abc import AsyncGenerator

from keytrace.harness.machine.evidence import Evidence, ImageFile
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.sleep import enable_swap, hibernated
from keytrace.targets.sdk import Trial


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    stacked = trial.stacked_swap
    await enable_swap(guest, stacked.device if stacked else None)
    # Linux would swap processes out to shrink the image, and leave it to chance what RAM keeps.
    await guest.run(f"echo {2**40} > /sys/power/image_size")
    yield await guest.collect_registers("before")
    async with hibernated(guest, stacked):
        yield await guest.collect("powered-off", powered_down=True)
        # Through encryption no image shows, and only the resume proves that one was written.
        yield ImageFile("image", "swap" if stacked else "hibernation", guest.swap.file)
    # A machine that has not come up has restored nothing yet.
    collect = guest.collect if guest.agent.is_free else guest.collect_registers
    yield await collect("resumed", powered_down=True)

    await trial.enter_again(guest)
    await trial.work(guest)
    yield await guest.collect("in-use-again")
