# SPDX-License-Identifier: MIT
"""A warm reset: RAM keeps its contents, and a capture system is booted to read them."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import replace

from keytrace.harness.capture.reboot import capture_after_reboot, capture_system
from keytrace.harness.capture.record import Canaries
from keytrace.harness.machine.evidence import Evidence, ImageFile
from keytrace.harness.machine.guest import Guest
from keytrace.harness.machine.qemu import Hardware
from keytrace.targets.sdk import Trial
from keytrace.targets.support.lime import BALLAST, CANARIES, sparing_capture_ram

parts = (BALLAST, CANARIES)

PLANTED = "/tmp/canaries"


def equip(hardware: Hardware) -> Hardware:
    arguments = (*hardware.kernel_arguments, *sparing_capture_ram(low_mib=36))
    return replace(hardware, kernel_arguments=arguments)


async def prepare(guest: Guest) -> None:
    await guest.run(f"canaries {guest.canary.hex()} > {PLANTED}")


async def experiment(guest: Guest, trial: Trial) -> AsyncGenerator[Evidence, None]:
    system = await asyncio.to_thread(capture_system, guest.vm.system.kernel)
    canaries = Canaries.parse(await guest.run(f"cat {PLANTED}"), "the guest's reply")
    yield await guest.collect_registers("before")

    qemu, since = guest.vm.qemu, len(guest.vm.qemu.events)
    await qemu.command("stop")
    await qemu.command("set-action", {"reboot": "reset"})
    await qemu.command("system_reset")
    await qemu.watch("resetting", qemu.event("RESET", since))
    yield await guest.collect("at-reset", powered_down=True)

    async with capture_after_reboot(guest, system) as (image, measures):
        measures["canaries_planted"] = canaries.planted
        yield ImageFile("after-reboot", "ram", image, measures=measures)


async def revive(guest: Guest, trial: Trial) -> None:
    await guest.vm.qemu.command("cont")
    await guest.agent.await_greeting()
